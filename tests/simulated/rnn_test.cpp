// The cuda plugin's RNN kernels, registered for the CPU. LibTorch's own are the oracle.

#include "plugins/runtime/cuda/rnn.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <gtest/gtest.h>

#include "core/train/device_setup.h"

namespace trainer::test {
namespace {

/// Three bidirectional layers of 4 units, on 3 features.
std::vector<at::Tensor> rnn_weights(std::int64_t gates) {
  std::vector<at::Tensor> weights;
  for (const std::int64_t inputs : {3, 3, 8, 8, 8, 8}) {
    weights.insert(weights.end(), {at::randn({4 * gates, inputs}), at::randn({4 * gates, 4}),
                                   at::randn({4 * gates}), at::randn({4 * gates})});
  }
  weights.front().requires_grad_();
  return weights;
}

/// All results of an LSTM on a batch and of a GRU on a packed sequence, and a gradient of each.
at::Tensor rnn_results(double dropout) {
  at::manual_seed(1);
  const std::vector<at::Tensor> of_lstm = rnn_weights(4);
  const std::vector<at::Tensor> of_gru = rnn_weights(3);
  const at::Tensor state = at::randn({6, 2, 4});
  const at::Tensor packed = at::randn({5, 3});
  const auto [output, hidden, cell] =
      at::lstm(at::randn({2, 5, 3}), {state, -state}, of_lstm, true, 3, dropout, true, true, true);
  const auto [rows, last] =
      at::gru(packed, at::tensor({2L, 2L, 1L}), state, of_gru, true, 3, dropout, true, true);
  (output.sum() + rows.sum()).backward();
  return at::cat({output.flatten(), hidden.flatten(), cell.flatten(), rows.flatten(),
                  last.flatten(), of_lstm[0].grad().flatten(), of_gru[0].grad().flatten()});
}

TEST(RnnKernels, RunningLayerByLayerChangesNothingButTheRandomNumbers) {
  // These two rates leave nothing to chance.
  for (const double dropout : {1e-12, 1.0}) {
    const at::Tensor expected = rnn_results(dropout);
    const torch::Library kernels = cuda::override_rnns(c10::DispatchKey::AutogradCPU, true);
    EXPECT_TRUE(at::allclose(rnn_results(dropout), expected, 1e-4, 1e-4)) << dropout;
  }
}

TEST(RnnKernels, Bf16AutocastGivesBf16OrElseFp32) {
  const core::Runtime runtime{.precision = at::kBFloat16};
  for (const bool has_bf16 : {true, false}) {
    const torch::Library kernels = cuda::override_rnns(c10::DispatchKey::AutogradCPU, has_bf16);
    const std::vector<at::Tensor> weights = rnn_weights(3);
    const core::Autocast autocast(runtime.device, runtime.precision);
    const at::Tensor output = std::get<0>(at::gru(at::randn({5, 2, 3}), at::zeros({6, 2, 4}),
                                                  weights, true, 3, 0, true, true, false));
    EXPECT_EQ(output.scalar_type(), has_bf16 ? at::kBFloat16 : at::kFloat);
    output.sum().backward();
    EXPECT_GT(weights.front().grad().norm().item<double>(), 0);
  }
}

}  // namespace
}  // namespace trainer::test

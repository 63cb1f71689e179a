#pragma once

// Runs a function through autograd, with our kernels and with LibTorch's in double.

#include <torch/torch.h>

#include "plugins/runtime/cpu_kernels/plugin.h"
#include "tests/support/sandbox.h"

namespace trainer::test {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

inline auto install(const std::string& products = "trainer") {
  return cpu_kernels::Kernels{.products = products, .layers = true}.install();
}

inline Tensor channels_last(const Tensor& images) {
  return images.clone(at::MemoryFormat::ChannelsLast);
}

/// The function's results, and then the gradient of each input.
inline Tensors differentiate(const Function& function, const Tensors& inputs, at::ScalarType type) {
  Tensors leaves;
  for (const Tensor& input : inputs) {
    leaves.push_back(input.to(type).detach().requires_grad_());
  }
  Tensors results = function(leaves);
  Tensors weights;
  torch::manual_seed(1);
  for (const Tensor& result : results) {
    weights.push_back(
        torch::empty_like(result).copy_(torch::randn(result.sizes()).to(at::kBFloat16)));
  }
  for (const Tensor& gradient : torch::autograd::grad(results, leaves, weights)) {
    results.push_back(gradient);
  }
  return results;
}

inline bool same_bits(const Tensors& first, const Tensors& second) {
  return std::ranges::equal(first, second, at::equal);
}

/// By the number of threads.
class Kernels : public ::testing::TestWithParam<int> {
 protected:
  Kernels() {
    torch::manual_seed(0);
    at::set_num_threads(GetParam());
    // New tensors are then full of NaN, which shows any value that a kernel leaves unwritten.
    at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  }
  ~Kernels() override {
    at::globalContext().setDeterministicAlgorithms(false, /*warn_only=*/false);
    at::set_num_threads(threads_before_);
  }

  /// Errors are relative to each tensor's largest value. Returns whether LibTorch's own fp32 result
  /// has other bits, which shows that a kernel of ours was used.
  static bool expect_accurate(const Function& function, const Tensors& inputs,
                              const std::string& products = "trainer") {
    const Tensors exact = differentiate(function, inputs, at::kDouble);
    const Tensors theirs = differentiate(function, inputs, at::kFloat);
    const auto kernels = install(products);
    const Tensors ours = differentiate(function, inputs, at::kFloat);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      EXPECT_EQ(ours[index].sizes(), exact[index].sizes());
      EXPECT_TRUE(ours[index].is_contiguous() || !theirs[index].is_contiguous()) << index;
      EXPECT_LE((ours[index] - exact[index]).abs().max().item<double>(),
                5e-6 * exact[index].abs().max().item<double>())
          << "result " << index << ", with a first input of " << inputs[0].sizes();
    }
    EXPECT_TRUE(same_bits(ours, differentiate(function, inputs, at::kFloat)));
    return !same_bits(ours, theirs);
  }

  static void expect_replaced(const Function& function, const Tensors& inputs) {
    EXPECT_TRUE(expect_accurate(function, inputs)) << inputs[0].sizes();
  }

  /// The inputs are rounded first, so that only the kernel's own rounding counts. The errors' norm
  /// may be that of this many roundings to bf16.
  static void expect_accurate_in_bf16(const Function& function, Tensors inputs,
                                      double roundings = 1) {
    for (Tensor& input : inputs) {
      input = input.to(at::kBFloat16);
    }
    const Tensors exact = differentiate(function, inputs, at::kDouble);
    const auto kernels = install();
    const Tensors ours = differentiate(function, inputs, at::kBFloat16);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      EXPECT_LE((ours[index] - exact[index]).norm().item<double>(),
                roundings * 0x1p-8 * exact[index].norm().item<double>())
          << "result " << index << ", with a first input of " << inputs[0].sizes();
    }
    EXPECT_TRUE(same_bits(ours, differentiate(function, inputs, at::kBFloat16)));
  }

  /// Results and gradients must be finite, infinite or NaN exactly where LibTorch's are.
  static void expect_same_edges(const Function& function, const Tensors& inputs,
                                const std::string& what) {
    const Tensors theirs = differentiate(function, inputs, at::kFloat);
    const auto kernels = install();
    const Tensors ours = differentiate(function, inputs, at::kFloat);
    for (std::size_t index = 0; index < ours.size(); ++index) {
      EXPECT_TRUE(ours[index].isfinite().equal(theirs[index].isfinite())) << what << ", " << index;
      EXPECT_TRUE(
          ours[index].nan_to_num(0, 0, 0).allclose(theirs[index].nan_to_num(0, 0, 0), 1e-3, 1e-3))
          << what << ", " << index;
    }
  }

 private:
  int threads_before_ = at::get_num_threads();
};

}  // namespace trainer::test

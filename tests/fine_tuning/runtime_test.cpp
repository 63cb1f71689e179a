// The runtime plugin fine_tuning, in this process.

#include <torch/csrc/autograd/autograd.h>
#include <trainer/random.h>

#include "plugins/runtime/fine_tuning/features.h"
#include "tests/support/ranks.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using Step = std::function<at::Tensor(const at::Tensor&)>;

/// The gradient through `steps`, with some plain layers after each, so that segments end anywhere.
at::Tensor gradient_through(const std::vector<Step>& steps, bool recomputes) {
  at::manual_seed(1);
  const at::Tensor input = at::randn({8, 8}).requires_grad_();
  at::Tensor values;
  const std::function<void()> pass = [&] {
    values = input * 1;
    for (const Step& step : steps) {
      values = step(values).tanh().sin() * 2;
    }
  };
  recomputes ? fine_tuning::recompute_activations(c10::kCPU)(pass) : pass();
  const at::Tensor gradient = torch::autograd::grad({values.sum()}, {input}).front();
  return gradient + at::rand({});  // The generator must be where it would have been.
}

std::vector<Step> awkward_steps() {
  return {[](const at::Tensor& x) { return at::dropout(x, 0.3, true); },
          [](const at::Tensor& x) { return (x + 1).relu_().t(); },
          [](const at::Tensor& x) { return x * at::randn_like(x) + at::rand({8}); },
          [](const at::Tensor& x) { return x.clone().index_put_({x > 0.5}, 0.25) * x; },
          [](const at::Tensor& x) { return at::cat({x.slice(0, 4).cos(), x.slice(0, 0, 4)}); },
          [](const at::Tensor& x) { return x.mm(x.t()).softmax(1) / x.abs().max().item<double>(); },
          [](const at::Tensor& x) { return at::fft_irfft(at::fft_rfft(x).conj() * 2, 8); },
          [](const at::Tensor& x) {
            return at::batch_norm(x, {}, {}, at::zeros({8}), at::ones({8}), true, 0.1, 1e-5, false);
          },
          [](const at::Tensor& x) {
            at::Tensor rows = at::zeros_like(x);
            for (int64_t row = 0; row < 8; ++row) {
              rows[row] = x[row].exp();
            }
            return rows;
          },
          [](const at::Tensor& x) {
            const at::Tensor filled = at::zeros({8});
            filled.data_ptr<float>()[3] = 2;
            const at::Tensor result = (x + filled).exp();
            filled.add_(1);
            return result + filled;
          },
          [](const at::Tensor& x) {
            return x +
                   torch::autograd::grad({x.sigmoid().sum()}, {x}, {}, true, /*create_graph=*/true)
                       .front();
          },
          [](const at::Tensor& x) {
            const at::Tensor sequence = x.view({8, 1, 8});
            const std::vector state = {at::zeros({1, 1, 8}), at::zeros({1, 1, 8})};
            return std::get<0>(at::lstm(sequence, state, {at::randn({32, 8}), at::randn({32, 8})},
                                        false, 1, 0, true, false, false))
                .view({8, 8});
          }};
}

TEST(Recomputation, GivesTheSameBitsForAnyChainOfAwkwardOperators) {
  const std::vector<Step> all = awkward_steps();
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random{seed};
    std::vector<Step> steps;
    for (int64_t count = random.integer_inclusive(1, 20); count > 0; --count) {
      steps.push_back(all[random.integer_inclusive(0, std::ssize(all) - 1)]);
      steps.emplace_back([](const at::Tensor& x) { return x.contiguous(); });
    }
    EXPECT_TRUE(gradient_through(steps, true).equal(gradient_through(steps, false))) << seed;
  }
}

TEST(Recomputation, NoticesAWriteThatItCannotSee) {
  const Step scribbles = [](const at::Tensor& x) {
    at::Tensor copy = x * 2;
    copy.data_ptr<float>()[0] = 100;
    return copy;
  };
  EXPECT_THAT(error_of([&] { gradient_through({scribbles}, true); }), has("came out differently"));
}

TEST(OptimizerShards, AreEvenThoughOneMatrixHasNearlyAllWeights) {
  on_ranks(4, [](const core::Group& group) {
    const NamedTensors parameters = {{"table", at::zeros({100, 33}).requires_grad_()},
                                     {"bias", at::zeros({7}).requires_grad_()}};
    const auto shard = fine_tuning::shard(
        parameters, {.group = group.process_group(),
                     .all_gather = std::bind_front(&core::Group::all_gather_bytes, &group)});
    EXPECT_LT(shard->partition(/*may_slice=*/true), 0.26);
    for (const auto& entry : parameters) {
      entry.second.mutable_grad() =
          at::arange(entry.second.numel(), at::kFloat).view_as(entry.second);
    }
    host::TensorMap state;
    int64_t held = 0;
    shard->step([&] {
      for (const auto& [name, stand_in] : shard->stand_ins()) {
        if (stand_in.grad().defined()) {
          state[name + ".mean"] = stand_in.detach().add_(stand_in.grad()).clone();
          held += stand_in.numel();
        }
      }
    });
    shard->broadcast();
    EXPECT_LT(held, 3307 * 30 / 100);
    const host::TensorMap whole = shard->gather(state);
    for (const auto& [name, parameter] : parameters) {
      EXPECT_TRUE(parameter.equal(parameter.grad()));
      EXPECT_TRUE(group.is_main() ? whole.at(name + ".mean").equal(parameter) : whole.empty());
    }
  });
}

}  // namespace
}  // namespace trainer::test

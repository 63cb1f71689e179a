// Each fused operator against the operators of LibTorch that it stands for.

#include "plugins/common/fused.h"

#include "plugins/std/output_layer_entropy.h"
#include "tests/cpu/fixture.h"

namespace trainer::test {
namespace {

/// The fused result, which must be there whenever the kernels are installed.
Tensor fused_or(const char* name, const torch::jit::Stack& arguments,
                const std::function<Tensor()>& plain) {
  const Tensor result = common::fused(name, arguments);
  EXPECT_EQ(result.defined(), c10::Dispatcher::singleton().findSchema({name, ""}).has_value());
  return result.defined() ? result : plain();
}

/// Adds the gradient of a penalty on the first input's gradient.
Function with_second_derivatives(const Function& function) {
  return [=](const Tensors& in) {
    return torch::autograd::grad({function(in)[0].pow(3).sum()}, {in[0]}, {}, true,
                                 /*create_graph=*/true);
  };
}

Tensors rms_norm_of(const Tensors& in) {
  return {torch::rms_norm(in[0], in[1].sizes(), in[1], 1e-3)};
}

Tensors swiglu_of(const Tensors& in) {
  const Tensors halves = in[0].chunk(2, -1);
  return {fused_or("trainer::swiglu", {halves[0], halves[1]},
                   [&] { return torch::silu(halves[0]) * halves[1]; })};
}

Tensors norm_and_pool(const Tensors& in) {
  const at::ScalarType type = at::promote_types(in[0].scalar_type(), at::kFloat);
  const Tensor weight = in[1].to(type);
  const Tensor bias = in[2].to(type);
  const Tensor mean = torch::ones_like(weight);
  const Tensor variance = torch::ones_like(weight);
  const Tensor output = fused_or(
      "trainer::batch_norm_pool_relu", {in[0], weight, bias, mean, variance, true, 0.3, 1e-5}, [&] {
        return torch::max_pool2d(
            torch::batch_norm(in[0], weight, bias, mean, variance, true, 0.3, 1e-5, false).relu(),
            2);
      });
  return {output, weight * 0 + mean, weight * 0 + variance};
}

TEST_P(Kernels, RmsNorm) {
  for (const int64_t width : {3, 64, 577}) {
    const Tensors inputs = {torch::randn({3, 70, width}), torch::randn({width})};
    expect_replaced(rms_norm_of, inputs);
    expect_accurate(with_second_derivatives(rms_norm_of), inputs);
  }
  // Other layouts and shapes stay LibTorch's.
  EXPECT_FALSE(expect_accurate(rms_norm_of, {torch::randn({8, 9}).t(), torch::randn({8})}));
  EXPECT_FALSE(expect_accurate(rms_norm_of, {torch::randn({4, 8, 8}), torch::randn({8, 8})}));
}

TEST_P(Kernels, Swiglu) {
  const Tensors inputs = {3 * torch::randn({3, 70, 2 * int64_t{133}})};
  expect_replaced(swiglu_of, inputs);
  expect_accurate(with_second_derivatives(swiglu_of), inputs);
  expect_accurate_in_bf16(swiglu_of, inputs);
  const auto kernels = install();
  EXPECT_FALSE(common::fused("trainer::swiglu", {inputs[0], inputs[0][0]}).defined());
}

TEST_P(Kernels, AModelMayOverwriteWhatLibTorchWouldNotKeep) {
  const auto kernels = install();
  const Tensor gate = torch::randn({70, 64});
  const Tensor weight = torch::randn({70, 64}, torch::requires_grad());
  const Tensor up = weight.clone();
  const Tensor result = common::fused("trainer::swiglu", {gate, up});
  const Tensor product = result.defined() ? result : torch::silu(gate) * up;
  up.add_(1);
  EXPECT_TRUE(torch::autograd::grad({product.sum()}, {weight})[0].allclose(torch::silu(gate)));
}

TEST_P(Kernels, Rope) {
  for (const bool as_transformers : {true, false}) {
    // transformers' two halves of the angles are equal, but a graph does not show that.
    const Tensor angles = torch::randn({as_transformers ? 1 : 3, 1, 70, as_transformers ? 42 : 21});
    const Function rope = [&](const Tensors& in) {
      const Tensor heads = in[0].transpose(1, 2);
      const Tensor whole = as_transformers ? angles : torch::cat({angles, angles}, 3);
      return Tensors{
          fused_or("trainer::rope", {heads, angles.cos(), angles.sin(), 21, as_transformers}, [&] {
            return heads * whole.cos() +
                   torch::cat({-heads.slice(3, 21), heads.slice(3, 0, 21)}, 3) * whole.sin();
          })};
    };
    const Tensors inputs = {torch::randn({3, 70, 5, 42})};
    expect_accurate(rope, inputs);
    expect_accurate(with_second_derivatives(rope), inputs);
    expect_accurate_in_bf16(rope, inputs);
  }
  const auto kernels = install();
  const Tensor heads = torch::ones({1, 1, 2, 4});
  EXPECT_FALSE(
      common::fused("trainer::rope", {heads, heads.clone().requires_grad_(), heads, 2, true})
          .defined());
  EXPECT_FALSE(common::fused("trainer::rope", {heads, heads, heads, 1, true}).defined());
}

TEST_P(Kernels, BatchNormWithPoolingAndRelu) {
  for (const int64_t channels : {2, 32, 300}) {
    const Tensors inputs = {channels_last(5 + torch::randn({7, channels, 2 * (300 / channels), 6})),
                            torch::randn({channels}), torch::randn({channels})};
    expect_replaced(norm_and_pool, inputs);
    expect_accurate(with_second_derivatives(norm_and_pool), inputs);
    expect_accurate_in_bf16(norm_and_pool, inputs);
  }
  // With a weight of zero all four pixels tie, and the first gets the gradient.
  expect_accurate(norm_and_pool, {channels_last(torch::randn({4, 3, 4, 4})),
                                  torch::tensor({0.F, 0.F, 1.F}), torch::tensor({1.F, -1.F, 0.F})});
}

TEST_P(Kernels, FusedOperatorsTreatExtremeValuesAsLibTorchDoes) {
  for (const float extreme : {INFINITY, -INFINITY, NAN, 1e12F, -1e12F, 1e-40F}) {
    const Tensor values = torch::randn({4, 8, 6, 6});
    values[1][2][3][1] = extreme;
    const std::string value = std::to_string(extreme);
    expect_same_edges(swiglu_of, {values}, "swiglu of " + value);
    expect_same_edges(norm_and_pool, {channels_last(values), torch::ones({8}), torch::zeros({8})},
                      "pooling of " + value);
    expect_same_edges(rms_norm_of, {values, torch::ones({6})}, "rms_norm of " + value);
  }
}

TEST_P(Kernels, AFusedOperatorNoticesAChangedInput) {
  const auto kernels = install();
  const Tensor input = torch::randn({4, 8}, torch::requires_grad()) * 2;
  const Tensor loss = swiglu_of({input})[0].sum();
  input.add_(1);
  EXPECT_THAT(error_of([&] { loss.backward(); }), has("modified"));
}

TEST_P(Kernels, RopesResultMayBeWrittenOverItsInput) {
  const Tensor angles = torch::randn({1, 1, 5, 8});
  expect_accurate(
      [&](const Tensors& in) {
        const Tensor all = in[0] * 2;
        const Tensor part = all.slice(3, 0, 8);
        part.copy_(fused_or("trainer::rope", {part, angles.cos(), angles.sin(), 4, true}, [&] {
          return part * angles.cos() +
                 torch::cat({-part.slice(3, 4), part.slice(3, 0, 4)}, 3) * angles.sin();
        }));
        return Tensors{all};
      },
      {torch::randn({2, 3, 5, 12})});
}

TEST_P(Kernels, AnOutputLayersCrossEntropy) {
  const Tensor target = torch::randint(2500, {3, 300}, at::kLong);
  for (const double ignored : {0.0, 0.3}) {
    target.masked_fill_(torch::rand({3, 300}) < ignored, -100);
    const Function loss = [&](const Tensors& in) {
      const OutputLayer layer{.input = in[0], .weight = in[1], .bias = in[2]};
      if (in[0].scalar_type() == at::kDouble) {
        return Tensors{torch::cross_entropy_loss(torch::linear(in[0], in[1], in[2]).flatten(0, 1),
                                                 target.flatten(), {}, at::Reduction::Sum)};
      }
      return Tensors{standard::summed_cross_entropy(layer, target, -100)};
    };
    const Tensors inputs = {torch::randn({3, 300, 20}), 0.3 * torch::randn({2500, 20}),
                            torch::randn({2500})};
    expect_replaced(loss, inputs);
    expect_accurate_in_bf16(loss, inputs, 2);
    // Without the kernels, LibTorch's operators do the same.
    EXPECT_TRUE(std::ranges::equal(differentiate(loss, inputs, at::kFloat),
                                   differentiate(loss, inputs, at::kDouble),
                                   [](const Tensor& ours, const Tensor& exact) {
                                     return ours.to(at::kDouble).allclose(exact, 1e-5, 1e-5);
                                   }));
  }
}

TEST_P(Kernels, AnOutputLayerWithAFrozenWeightNoTargetOrAWrongOne) {
  const auto kernels = install();
  const OutputLayer layer{.input = torch::randn({1, 4, 8}, torch::requires_grad()),
                          .weight = torch::randn({50, 8}, at::kBFloat16),
                          .bias = {}};
  const auto loss_for = [&](int64_t number) {
    return standard::summed_cross_entropy(layer, torch::full({1, 4}, number), -100);
  };
  const Tensor expected = -standard::logits_of(layer).log_softmax(2).select(2, 7).sum();
  EXPECT_TRUE(loss_for(7).allclose(expected));
  EXPECT_TRUE(torch::autograd::grad({loss_for(7)}, {layer.input})[0].allclose(
      torch::autograd::grad({expected}, {layer.input})[0], 1e-5, 1e-5));
  EXPECT_EQ(loss_for(-100).item<float>(), 0);
  EXPECT_FALSE(torch::autograd::grad({loss_for(-100)}, {layer.input})[0].any().item<bool>());
  EXPECT_THAT(error_of([&] { loss_for(50); }), has("Target 50 is out of bounds"));
  EXPECT_THAT(error_of([&] { loss_for(-1); }), has("Target -1 is out of bounds"));
  layer.input.detach()[0][0][0] = NAN;
  EXPECT_TRUE(loss_for(7).isnan().item<bool>());
}

}  // namespace
}  // namespace trainer::test

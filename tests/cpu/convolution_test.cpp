#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/ir/ir.h>

#include "tests/cpu/fixture.h"

namespace trainer::test {
namespace {

struct Convolution {
  std::array<int64_t, 4> input;
  std::array<int64_t, 4> weight;
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> padding = {1, 1};

  /// As in a model's first layer, only the weight is channels-last.
  Tensors tensors() const {
    return {torch::randn(input), channels_last(torch::randn(weight)), torch::randn({weight[0]})};
  }
  Tensors operator()(const Tensors& in) const {
    const Tensor images = channels_last(in[0]);
    return {torch::conv2d(in[0], in[1], in[2], stride, padding),
            torch::conv2d(images, in[1].contiguous(), {}, stride, padding)};
  }
};

TEST_P(Kernels, ConvolutionsOfFewChannels) {
  for (const Convolution& layer :
       {Convolution{.input = {9, 1, 28, 28}, .weight = {32, 1, 3, 3}},
        Convolution{
            .input = {2, 3, 37, 50}, .weight = {19, 3, 7, 7}, .stride = {2, 2}, .padding = {3, 3}},
        Convolution{
            .input = {3, 4, 9, 300}, .weight = {16, 4, 2, 5}, .stride = {1, 3}, .padding = {4, 0}},
        Convolution{.input = {1, 2, 16, 16},
                    .weight = {40, 2, 16, 16},
                    .stride = {16, 16},
                    .padding = {0, 0}}}) {
    expect_replaced(layer, layer.tensors());
    expect_accurate_in_bf16(layer, layer.tensors(), 2);
    // A first layer's input needs no gradient.
    const Tensors all = layer.tensors();
    expect_accurate_in_bf16(
        [&](const Tensors& in) {
          return layer({all[0].to(at::kBFloat16).to(in[0].dtype()), in[0], in[1]});
        },
        {all[1], all[2]}, 2);
  }
}

TEST_P(Kernels, ConvolutionsByWinograd) {
  for (const Convolution& layer :
       {Convolution{.input = {5, 32, 14, 14}, .weight = {64, 32, 3, 3}},
        Convolution{.input = {7, 77, 13, 9}, .weight = {131, 77, 3, 3}},
        Convolution{.input = {1, 40, 1, 301}, .weight = {33, 40, 3, 3}},
        Convolution{.input = {250, 32, 1, 1}, .weight = {32, 32, 3, 3}}}) {
    expect_replaced(layer, layer.tensors());
    expect_accurate_in_bf16(layer, layer.tensors(), 2);
  }
}

TEST_P(Kernels, OtherConvolutionsAndErrorsStayLibTorchs) {
  const Tensor images = channels_last(torch::randn({4, 32, 12, 12}));
  const Tensor weight = channels_last(torch::randn({32, 32, 3, 3}));
  expect_accurate(
      [](const Tensors& in) {
        return Tensors{torch::conv2d(in[0], in[1], {}, 2, 1),
                       torch::conv2d(in[0], in[1], {}, 1, 1, 2),
                       torch::conv2d(in[0], in[1].narrow(1, 0, 16), {}, 1, 1, 1, 2),
                       torch::conv_transpose2d(in[0], in[1], {}, 1, 1),
                       torch::conv1d(in[0].flatten(2), in[1].flatten(2))};
      },
      {images, weight});
  const auto kernels = install();
  EXPECT_EQ(torch::conv2d(images.narrow(0, 0, 0), weight, {}, 1, 1).sizes(),
            at::IntArrayRef({0, 32, 12, 12}));
  EXPECT_THAT(error_of([&] { torch::conv2d(images, weight, torch::ones({5}), 1, 1); }),
              has("bias"));
  EXPECT_THAT(error_of([&] { torch::conv2d(images.narrow(1, 0, 3), weight, {}, 1, 1); }),
              has("channels"));
  EXPECT_THAT(
      error_of([&] { torch::conv2d(images.slice(1, 0, 3).slice(2, 0, 2), weight.slice(1, 0, 3)); }),
      has("Kernel size"));
}

TEST_P(Kernels, ATraceHoldsItsConvolutions) {
  const auto kernels = install();
  const Tensor weight = torch::randn({16, 3, 3, 3});
  const auto traced = torch::jit::tracer::trace(
      {channels_last(torch::randn({2, 3, 8, 8}))},
      [&](const torch::jit::Stack& in) {
        return torch::jit::Stack{torch::conv2d(in[0].toTensor(), weight)};
      },
      [](const Tensor& /*tensor*/) { return std::string(); });
  EXPECT_THAT(traced.first->graph->toString(), has("convolution"));
}

TEST_P(Kernels, AConvolutionHasSecondDerivativesAndPassesOnANan) {
  const Convolution layer{.input = {4, 32, 10, 10}, .weight = {32, 32, 3, 3}};
  Tensors inputs = layer.tensors();
  expect_replaced(
      [&](const Tensors& in) {
        return torch::autograd::grad({layer(in)[0].square().sum()}, {in[0]}, {}, true,
                                     /*create_graph=*/true);
      },
      inputs);
  inputs[0][1][2][3][4] = NAN;
  const Tensor expected = layer(inputs)[0].isnan();
  const auto kernels = install();
  EXPECT_TRUE(layer(inputs)[0].isnan().equal(expected));
}

}  // namespace
}  // namespace trainer::test

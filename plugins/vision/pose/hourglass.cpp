#include <torch/torch.h>

#include "../components.h"

namespace vision {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

struct HourglassOptions {
  int64_t joints = 17;
  int64_t in_channels = 3;
  int64_t stacks = 2;
  int64_t width = 256;
  int64_t depth = 4;

  static void describe(trainer::Args<HourglassOptions>& args) {
    using O = HourglassOptions;
    args.field("joints", &O::joints, "The number of keypoints of one figure.").min(1);
    args.field("in_channels", &O::in_channels,
               "The number of channels in an image: 1 for depth, or 3 for colour.")
        .min(1);
    args.field("stacks", &O::stacks,
               "The number of hourglasses. Each refines the result of the one before it.")
        .min(1);
    args.field("width", &O::width, "The number of channels inside an hourglass.").min(4);
    args.field("depth", &O::depth, "The number of times that an hourglass halves the resolution.")
        .min(1)
        .max(8);
  }
};

nn::Conv2d biased_convolution(int64_t inputs, int64_t outputs, int64_t size = 1,
                              int64_t stride = 1) {
  nn::Conv2d layer(nn::Conv2dOptions(inputs, outputs, size).stride(stride).padding(size / 2));
  return layer;
}

void add_activation(nn::Sequential& layers, int64_t channels) {
  layers->push_back(nn::BatchNorm2d(channels));
  layers->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
}

/// A bottleneck, with each activation before its convolution.
class Residual : public nn::Module {
 public:
  explicit Residual(int64_t width) {
    for (const auto& layer :
         {biased_convolution(width, width / 2), biased_convolution(width / 2, width / 2, 3),
          biased_convolution(width / 2, width)}) {
      add_activation(layers_, layer->options.in_channels());
      layers_->push_back(layer);
    }
    register_module("layers", layers_);
  }

  Tensor forward(const Tensor& input) { return input + layers_->forward(input); }

 private:
  nn::Sequential layers_;
};

/// One level: the input at its own size, plus what the levels below make of it at half the size.
class Level : public nn::Module {
 public:
  Level(int64_t width, int64_t depth)
      : skip_(register_module("skip", std::make_shared<Residual>(width))) {
    below_->push_back(Residual(width));
    depth > 1 ? below_->push_back(Level(width, depth - 1)) : below_->push_back(Residual(width));
    below_->push_back(Residual(width));
    register_module("below", below_);
  }

  Tensor forward(const Tensor& input) {
    const Tensor halved = torch::max_pool2d(input, 2, 2, 0, 1, /*ceil_mode=*/true);
    return skip_->forward(input) +
           torch::upsample_nearest2d(below_->forward(halved), input.sizes().slice(2));
  }

 private:
  std::shared_ptr<Residual> skip_;
  nn::Sequential below_;
};

/// The mean position under each map's softmax, as (x, y) from -1 to 1: [B, J, H, W] to [B, J, 2].
Tensor soft_argmax(const Tensor& maps) {
  const Tensor mass = maps.to(torch::kFloat).flatten(2).softmax(2).reshape_as(maps);
  const auto mean_of = [](const Tensor& marginal) {
    const int64_t cells = marginal.size(2);
    return (marginal * ((2 * torch::arange(cells, marginal.options()) + 1) / cells - 1)).sum(2);
  };
  return torch::stack({mean_of(mass.sum(2)), mean_of(mass.sum(3))}, 2);
}

/// Newell, Yang and Deng (2016), read out by soft-argmax. "stages" is [B, stacks, J, 2], from -1 to
/// 1 across the input. "output" is the last stage, in the source image's pixels if the batch has
/// "to_source".
class Hourglass : public trainer::Model {
 public:
  explicit Hourglass(const HourglassOptions& options) {
    const int64_t width = options.width;
    stem_->push_back(biased_convolution(options.in_channels, width / 2, 7, 2));
    add_activation(stem_, width / 2);
    stem_->push_back(biased_convolution(width / 2, width, 3, 2));
    stem_->push_back(Residual(width));
    register_module("stem", stem_);
    for (int64_t number = 0; number < options.stacks; ++number) {
      const auto parent =
          register_module(c10::str("stack", number), std::make_shared<nn::Module>("Stack"));
      Stack& stack = stacks_.emplace_back();
      stack.body = parent->register_module("body", nn::Sequential(Level(width, options.depth)));
      stack.body->push_back(Residual(width));
      add_activation(stack.body, width);
      stack.maps = parent->register_module("maps", biased_convolution(width, options.joints));
      if (number + 1 < options.stacks) {
        stack.onward =
            parent->register_module("onward", biased_convolution(width + options.joints, width));
      }
    }
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    Tensor stream = stem_->forward(batch["input"]);
    std::vector<Tensor> stages;
    for (Stack& stack : stacks_) {
      const Tensor features = stack.body->forward(stream);
      const Tensor maps = stack.maps(features);
      stages.push_back(soft_argmax(maps));
      if (stack.onward) {
        stream = stream + stack.onward(torch::cat({features, maps.to(features.dtype())}, 1));
      }
    }
    Tensor joints = stages.back();
    if (batch.contains("to_source")) {
      // Not a matrix product, which autocast would round to whole pixels.
      joints =
          (torch::constant_pad_nd(joints, {0, 1}, 1).unsqueeze(2) * batch["to_source"].unsqueeze(1))
              .sum(3);
    }
    return {{"output", joints}, {"stages", torch::stack(stages, 1)}};
  }

 private:
  struct Stack {
    nn::Sequential body{nullptr};
    nn::Conv2d maps{nullptr};
    nn::Conv2d onward{nullptr};
  };

  nn::Sequential stem_;
  std::vector<Stack> stacks_;
};

}  // namespace

void add_hourglass(trainer::Registry& registry) {
  registry.add<Hourglass, HourglassOptions>(
      "Hourglass", "A stacked hourglass that finds joints by soft-argmax.");
}

}  // namespace vision

#include <torch/torch.h>

#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;

struct UnetOptions {
  int64_t in_channels = 3;
  int64_t num_classes = 2;
  int64_t width = 32;
  int64_t depth = 4;

  static void describe(trainer::Args<UnetOptions>& args) {
    using O = UnetOptions;
    args.field("in_channels", &O::in_channels, "The number of channels in an image.").min(1);
    args.field("num_classes", &O::num_classes, "The number of outputs for each pixel.").min(1);
    args.field("width", &O::width,
               "The number of channels at the full resolution. It doubles with each halving.")
        .min(1)
        .max(4096);
    args.field("depth", &O::depth, "How often the resolution is halved.").min(1).max(8);
  }
};

nn::Sequential two_convolutions(int64_t inputs, int64_t outputs) {
  nn::Sequential layers;
  for (const int64_t channels : {inputs, outputs}) {
    layers->push_back(nn::Conv2d(nn::Conv2dOptions(channels, outputs, 3).padding(1).bias(false)));
    layers->push_back(nn::BatchNorm2d(outputs));
    layers->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
  }
  return layers;
}

class Unet : public trainer::Model {
 public:
  explicit Unet(const UnetOptions& options) {
    int64_t width = options.width;
    down_.emplace_back(register_module("down0", two_convolutions(options.in_channels, width)));
    for (int64_t level = 1; level <= options.depth; ++level, width *= 2) {
      down_.emplace_back(
          register_module(c10::str("down", level), two_convolutions(width, 2 * width)));
      up_.emplace_back(register_module(c10::str("up", level), two_convolutions(3 * width, width)));
    }
    head_ = register_module("head", nn::Conv2d(options.width, options.num_classes, 1));
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor input = batch["input"];
    const int64_t factor = int64_t{1} << up_.size();
    if (input.dim() != 4 || input.size(2) % factor != 0 || input.size(3) % factor != 0) {
      throw trainer::SetupError(c10::str("it takes images whose sides are multiples of ", factor,
                                         ", and a batch has the shape ", input.sizes()));
    }
    return {{"output", head_(descend(input, 0))}};
  }

 private:
  torch::Tensor descend(const torch::Tensor& input, std::size_t level) {
    torch::Tensor features = down_[level]->forward(input);
    if (level == up_.size()) {
      return features;
    }
    const torch::Tensor coarse = descend(torch::max_pool2d(features, 2), level + 1);
    const torch::Tensor fine =
        torch::upsample_nearest2d(coarse, std::nullopt, std::vector<double>{2, 2});
    return up_[level]->forward(torch::cat({features, fine}, 1));
  }

  std::vector<nn::Sequential> down_;
  std::vector<nn::Sequential> up_;
  nn::Conv2d head_ = nullptr;
};

}  // namespace

void add_unet(trainer::Registry& registry) {
  registry.add<Unet, UnetOptions>("UNet", "A U-Net, which gives class scores for each pixel.");
}

}  // namespace vision

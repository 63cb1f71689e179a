#include <torch/torch.h>

#include <array>

#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

struct ResNetOptions {
  int64_t depth = 18;
  int64_t num_classes = 1000;
  int64_t in_channels = 3;
  int64_t width = 64;
  std::string stem = "imagenet";
  bool zero_init_residual = false;
  std::string names = "torchvision";

  static void describe(trainer::Args<ResNetOptions>& args) {
    using O = ResNetOptions;
    args.field("depth", &O::depth, "The number of layers: 18, 34, 50, 101 or 152.");
    args.field("num_classes", &O::num_classes, "The number of classes.").min(1);
    args.field("in_channels", &O::in_channels, "The number of channels in an image.").min(1);
    args.field("width", &O::width, "The number of channels in the first stage.").min(1);
    args.field("stem", &O::stem,
               "The first layers. The small stem is a 3 x 3 convolution without pooling, for small "
               "images.")
        .choices({"imagenet", "small"});
    args.field(
        "zero_init_residual", &O::zero_init_residual,
        "Start each residual block as the identity, by zeroing its last BatchNorm's weight.");
    args.field("names", &O::names,
               "Whose names the tensors have. NERSC's say shortcut and linear, where torchvision's "
               "say downsample and fc.")
        .choices({"torchvision", "nersc"});
  }
};

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t size, int64_t stride) {
  nn::Conv2d layer(
      nn::Conv2dOptions(inputs, outputs, size).stride(stride).padding(size / 2).bias(false));
  nn::init::kaiming_normal_(layer->weight, 0, torch::kFanOut, torch::kReLU);
  return layer;
}

void check_classes(int64_t outputs, const trainer::Context& context) {
  const auto* data = dynamic_cast<const trainer::HasClasses*>(context.train_dataset());
  const int64_t classes = data == nullptr ? 0 : std::ssize(data->class_names());
  if (classes == 0 || classes == outputs) {
    return;
  }
  const std::string problem =
      c10::str("num_classes is ", outputs, ", and the training set has ", classes, " classes");
  TORCH_CHECK(outputs > classes, problem);
  if (context.rank() == 0) {
    context.warn(problem);
  }
}

/// Two convolutions, or for a bottleneck three, with the stride on the 3 x 3 one.
class Block : public nn::Module {
 public:
  Block(int64_t inputs, int64_t outputs, int64_t stride, const ResNetOptions& options) {
    if (options.depth >= 50) {
      add(convolution(inputs, outputs / 4, 1, 1));
      add(convolution(outputs / 4, outputs / 4, 3, stride));
      add(convolution(outputs / 4, outputs, 1, 1));
    } else {
      add(convolution(inputs, outputs, 3, stride));
      add(convolution(outputs, outputs, 3, 1));
    }
    if (options.zero_init_residual) {
      nn::init::zeros_(layers_.back().second->weight);
    }
    if (stride != 1 || inputs != outputs) {
      shortcut_ = register_module(
          options.names == "nersc" ? "shortcut" : "downsample",
          nn::Sequential(convolution(inputs, outputs, 1, stride), nn::BatchNorm2d(outputs)));
    }
  }

  Tensor forward(const Tensor& input) {
    Tensor hidden;
    for (auto& [layer, norm] : layers_) {
      hidden = norm(layer(hidden.defined() ? hidden.relu_() : input));
    }
    return hidden.add_(shortcut_ ? shortcut_->forward(input) : input).relu_();
  }

 private:
  void add(const nn::Conv2d& layer) {
    const std::size_t number = layers_.size() + 1;
    register_module(c10::str("conv", number), layer);
    layers_.emplace_back(layer, register_module(c10::str("bn", number),
                                                nn::BatchNorm2d(layer->options.out_channels())));
  }

  std::vector<std::pair<nn::Conv2d, nn::BatchNorm2d>> layers_;
  nn::Sequential shortcut_{nullptr};
};

/// He, Zhang, Ren and Sun (2016), with torchvision's strides and parameter names.
class ResNet : public trainer::Model {
 public:
  ResNet(const ResNetOptions& options, const trainer::Context& context)
      : pools_(options.stem == "imagenet") {
    check_classes(options.num_classes, context);
    const std::map<int64_t, std::array<int, 4>> blocks_by_depth = {{18, {2, 2, 2, 2}},
                                                                   {34, {3, 4, 6, 3}},
                                                                   {50, {3, 4, 6, 3}},
                                                                   {101, {3, 4, 23, 3}},
                                                                   {152, {3, 8, 36, 3}}};
    TORCH_CHECK(blocks_by_depth.contains(options.depth),
                "depth must be 18, 34, 50, 101 or 152, not ", options.depth);
    stem_ = register_module(
        "conv1", convolution(options.in_channels, options.width, pools_ ? 7 : 3, pools_ ? 2 : 1));
    stem_norm_ = register_module("bn1", nn::BatchNorm2d(options.width));
    int64_t channels = options.width;
    int64_t outputs = options.width * (options.depth >= 50 ? 4 : 1);
    for (const int blocks : blocks_by_depth.at(options.depth)) {
      nn::Sequential stage;
      for (int block = 0; block < blocks; ++block) {
        stage->push_back(Block(std::exchange(channels, outputs), outputs,
                               block == 0 && !stages_.empty() ? 2 : 1, options));
      }
      stages_.emplace_back(register_module(c10::str("layer", stages_.size() + 1), stage));
      outputs *= 2;
    }
    classifier_ = register_module(options.names == "nersc" ? "linear" : "fc",
                                  nn::Linear(channels, options.num_classes));
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    Tensor features = stem_norm_(stem_(batch["input"]));
    features = (pools_ ? torch::max_pool2d(features, 3, 2, 1) : features).relu_();
    for (nn::Sequential& stage : stages_) {
      features = stage->forward(features);
    }
    return {{"output", classifier_(features.mean({2, 3}))}};
  }

 private:
  bool pools_;
  nn::Conv2d stem_{nullptr};
  nn::BatchNorm2d stem_norm_{nullptr};
  std::vector<nn::Sequential> stages_;
  nn::Linear classifier_{nullptr};
};

}  // namespace

void add_resnet(trainer::Registry& registry) {
  registry.add<ResNet, ResNetOptions>(
      "ResNet", "A residual network that takes torchvision's and timm's weights.");
}

}  // namespace vision

// The two networks without BatchNorm of NERSC's pytorch-examples, with its arguments and names.

#include <torch/torch.h>

#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;

struct PlainCnnOptions {
  std::vector<int64_t> input_shape = {1, 28, 28};
  std::vector<int64_t> conv_sizes = {8, 16};
  std::vector<int64_t> hidden_sizes = {32};
  int64_t output_size = 10;
  double dropout = 0;

  template <class Options>
  static void describe_layers(trainer::Args<Options>& args, const char* hidden_sizes_name) {
    using O = PlainCnnOptions;
    args.field("input_shape", &O::input_shape, "The channels, height and width of an input image.")
        .size(3)
        .min(1);
    args.field("conv_sizes", &O::conv_sizes,
               "The number of channels after each convolution. The pooling that follows each one "
               "halves the image's height and width.")
        .min(1);
    args.field(hidden_sizes_name, &O::hidden_sizes, "The number of units in each hidden layer.")
        .min(1);
    args.field("dropout", &O::dropout, "The dropout probability after each hidden layer.")
        .min(0)
        .below(1);
  }

  static void describe(trainer::Args<PlainCnnOptions>& args) {
    describe_layers(args, "fc_sizes");
    args.field("output_size", &PlainCnnOptions::output_size, "The number of classes.").min(1);
  }
};

struct HepCnnOptions : PlainCnnOptions {
  HepCnnOptions()
      : PlainCnnOptions{.input_shape = {1, 64, 64},
                        .conv_sizes = {16, 32, 64},
                        .hidden_sizes = {128},
                        .output_size = 1,
                        .dropout = 0.2} {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it has other arguments
  static void describe(trainer::Args<HepCnnOptions>& args) { describe_layers(args, "dense_sizes"); }
};

class PlainCnn : public trainer::Model {
 public:
  explicit PlainCnn(const PlainCnnOptions& options, const char* head_name = "fc_net")
      : input_shape_(options.input_shape) {
    int64_t inputs = input_shape_[0];
    int64_t height = input_shape_[1];
    int64_t width = input_shape_[2];
    for (const int64_t channels : options.conv_sizes) {
      features_->push_back(
          nn::Conv2d(nn::Conv2dOptions(std::exchange(inputs, channels), channels, 3).padding(1)));
      // Pooling before the ReLU gives the same result, and leaves the ReLU a quarter of the work.
      features_->push_back(nn::MaxPool2d(2));
      features_->push_back(nn::ReLU());
      height /= 2;
      width /= 2;
    }
    TORCH_CHECK(height > 0 && width > 0, "an image of ", input_shape_[1], " x ", input_shape_[2],
                " cannot be halved ", options.conv_sizes.size(), " times; change conv_sizes");
    features_->push_back(nn::Flatten());
    register_module("conv_net", features_);
    inputs *= height * width;
    for (const int64_t units : options.hidden_sizes) {
      head_->push_back(nn::Linear(std::exchange(inputs, units), units));
      head_->push_back(nn::ReLU());
      head_->push_back(nn::Dropout(options.dropout));
    }
    head_->push_back(nn::Linear(inputs, options.output_size));
    register_module(head_name, head_);
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor& input = batch["input"];
    if (input.sizes().slice(1) != c10::IntArrayRef(input_shape_)) {
      throw trainer::SetupError(c10::str("input_shape is ", c10::IntArrayRef(input_shape_),
                                         ", and each input is ", input.sizes().slice(1)));
    }
    return {{"output", head_->forward(features_->forward(input))}};
  }

 private:
  std::vector<int64_t> input_shape_;
  nn::Sequential features_;
  nn::Sequential head_;
};

/// Bhimji and others: "Deep neural networks for physics analysis on low-level whole-detector data
/// at the LHC", arXiv 1711.03573. The last sigmoid is left to the loss.
class HepCnn : public PlainCnn {
 public:
  explicit HepCnn(const HepCnnOptions& options) : PlainCnn(options, "dense_net") {}

  trainer::Batch forward(const trainer::Batch& batch) override {
    return {{"output", PlainCnn::forward(batch)["output"].squeeze(1)}};
  }
};

}  // namespace

void add_plain_cnn(trainer::Registry& registry) {
  registry.add<PlainCnn, PlainCnnOptions>(
      "PlainCNN", "NERSC's CNN: convolutions with ReLU and pooling, and then linear layers.");
  registry.add<HepCnn, HepCnnOptions>(
      "HEPCNN", "NERSC's classifier of collider events, which gives one logit for each image.");
}

}  // namespace vision

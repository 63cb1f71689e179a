#include <torch/torch.h>

#include "../common/fused.h"
#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;

struct CnnOptions {
  std::vector<int64_t> input_shape = {1, 28, 28};
  std::vector<int64_t> channels = {32, 64};
  int64_t convolutions = 1;
  int64_t hidden = 128;
  int64_t num_classes = 10;
  double dropout = 0.25;

  static void describe(trainer::Args<CnnOptions>& args) {
    using O = CnnOptions;
    args.field("input_shape", &O::input_shape, "The channels, height and width of an input image.")
        .size(3)
        .min(1);
    args.field(
            "channels", &O::channels,
            "The number of channels in each block. Each block halves the image's height and width.")
        .min(1);
    args.field("convolutions", &O::convolutions, "The number of convolutions in each block.")
        .min(1);
    args.field("hidden", &O::hidden, "The number of units in the classifier's hidden layer.")
        .min(1);
    args.field("num_classes", &O::num_classes, "The number of classes.").min(1);
    args.field("dropout", &O::dropout, "The dropout probability before the last layer.")
        .min(0)
        .below(1);
  }
};

class Cnn : public trainer::Model {
 public:
  explicit Cnn(const CnnOptions& options) : input_shape_(options.input_shape) {
    int64_t depth = input_shape_[0];
    int64_t height = input_shape_[1];
    int64_t width = input_shape_[2];
    for (const int64_t channels : options.channels) {
      for (int64_t number = 1; number <= options.convolutions; ++number) {
        features_->push_back(nn::Conv2d(
            nn::Conv2dOptions(std::exchange(depth, channels), channels, 3).padding(1).bias(false)));
        features_->push_back(nn::BatchNorm2d(channels));
        // Pooling before the ReLU gives the same result, and leaves the ReLU a quarter of the work.
        if (number == options.convolutions) {
          features_->push_back(nn::MaxPool2d(2));
        }
        features_->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
      }
      height /= 2;
      width /= 2;
    }
    TORCH_CHECK(!options.channels.empty() && height > 0 && width > 0, "an image of ",
                input_shape_[1], " x ", input_shape_[2], " cannot go through ",
                options.channels.size(), " blocks; change channels");
    register_module("features", features_);
    // One at a time: compilers evaluate arguments in different orders, and each layer draws
    // weights.
    classifier_->push_back(nn::Linear(depth * height * width, options.hidden));
    classifier_->push_back(nn::ReLU());
    classifier_->push_back(nn::Dropout(options.dropout));
    classifier_->push_back(nn::Linear(options.hidden, options.num_classes));
    register_module("classifier", classifier_);
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor& input = batch["input"];
    if (input.sizes().slice(1) != c10::IntArrayRef(input_shape_)) {
      throw trainer::SetupError(c10::str("input_shape is ", c10::IntArrayRef(input_shape_),
                                         ", and each input is ", input.sizes().slice(1)));
    }
    return {{"output", classifier_->forward(extract(input).flatten(1))}};
  }

 private:
  /// As features_->forward(), but each block's last three layers are one operator if that serves.
  torch::Tensor extract(torch::Tensor images) {
    for (auto layer = features_->begin(); layer != features_->end(); ++layer) {
      auto* norm = layer->ptr()->as<nn::BatchNorm2d>();
      const torch::Tensor pooled =
          norm != nullptr && layer[1].ptr()->as<nn::MaxPool2d>() != nullptr
              ? common::fused(
                    "trainer::batch_norm_pool_relu",
                    {images, norm->weight, norm->bias, norm->running_mean, norm->running_var,
                     norm->is_training(), norm->options.momentum(), norm->options.eps()})
              : torch::Tensor();
      if (pooled.defined()) {
        norm->num_batches_tracked += 1;
        layer += 2;
      }
      images = pooled.defined() ? pooled : layer->forward(images);
    }
    return images;
  }

  std::vector<int64_t> input_shape_;
  nn::Sequential features_;
  nn::Sequential classifier_;
};

}  // namespace

void add_cnn(trainer::Registry& registry) {
  registry.add<Cnn, CnnOptions>(
      "CNN", "Blocks of convolution, BatchNorm and pooling, then two linear layers.");
}

}  // namespace vision

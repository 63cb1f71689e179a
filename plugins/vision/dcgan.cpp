// Radford, Metz and Chintala's two networks (2016), for any side of 4 to 7 times a power of two.

#include <torch/torch.h>

#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;
using trainer::Batch;

struct DcganOptions {
  int64_t size = 64;
  int64_t channels = 3;
  int64_t width = 64;
  std::string variant = "dcgan";

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("size", &DcganOptions::size, "The height and width of an image, in pixels.")
        .min(8)
        .max(4096);
    args.field("channels", &DcganOptions::channels, "The number of channels in an image.").min(1);
    args.field("width", &DcganOptions::width,
               "The number of channels in the layer next to the image. Each layer further in has "
               "twice as many.")
        .min(1);
    args.field("variant", &DcganOptions::variant,
               "With nersc, the network has the tensor names of NERSC's examples and PyTorch's "
               "default initial weights, and generated images go from 0 to 1.")
        .choices({"dcgan", "nersc"});
  }

  /// The channels after each halving of the image.
  std::vector<int64_t> widths() const {
    std::vector<int64_t> all;
    for (int64_t side = size; side >= 8; side /= 2) {
      TORCH_CHECK(side % 2 == 0,
                  "size must be 4, 5, 6 or 7 times a power of two, such as 28, 32 or 64");
      all.push_back(all.empty() ? width : 2 * all.back());
    }
    return all;
  }
  int64_t smallest_side() const { return size / (widths().back() / width * 2); }
};

struct GeneratorOptions : DcganOptions {
  int64_t latent = 100;
  double threshold = 0;

  static void describe(trainer::Args<GeneratorOptions>& args) {
    args.field("latent", &GeneratorOptions::latent,
               "The length of the noise vector that the generator starts from.")
        .min(1);
    args.field("threshold", &GeneratorOptions::threshold,
               "In the variant nersc, generated values up to this one become 0.")
        .min(0)
        .below(1);
    DcganOptions::describe(args);
  }
};

void adopt(nn::Module& model, const nn::Sequential& layers, const DcganOptions& options) {
  if (options.variant == "nersc") {
    model.register_module("network", layers);
    return;
  }
  model.register_module("main", layers);
  for (const auto& parameter : layers->named_parameters()) {
    if (parameter.key().ends_with("weight")) {
      nn::init::normal_(parameter.value(), parameter.value().dim() == 1 ? 1 : 0, 0.02);
    }
  }
}

class Generator : public trainer::Model {
 public:
  explicit Generator(const GeneratorOptions& options) : latent_(options.latent) {
    std::vector<int64_t> widths = options.widths();
    layers_->push_back(nn::ConvTranspose2d(
        nn::ConvTranspose2dOptions(latent_, widths.back(), options.smallest_side()).bias(false)));
    while (!widths.empty()) {
      const int64_t inputs = widths.back();
      widths.pop_back();
      layers_->push_back(nn::BatchNorm2d(inputs));
      layers_->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
      layers_->push_back(nn::ConvTranspose2d(
          nn::ConvTranspose2dOptions(inputs, widths.empty() ? options.channels : widths.back(), 4)
              .stride(2)
              .padding(1)
              .bias(false)));
    }
    if (options.variant == "nersc") {
      layers_->push_back(nn::Sigmoid());
      layers_->push_back(nn::Threshold(options.threshold, 0));
    } else {
      TORCH_CHECK(options.threshold == 0, "threshold needs variant = \"nersc\"");
      layers_->push_back(nn::Tanh());
    }
    adopt(*this, layers_, options);
  }

  Batch forward(const Batch& batch) override {
    const torch::Tensor& noise = batch["input"];
    if (noise.size(-1) != latent_) {
      throw trainer::SetupError(
          c10::str("latent is ", latent_, ", and the trainer's is ", noise.size(-1)));
    }
    return {{"output", layers_->forward(noise.reshape({-1, latent_, 1, 1}))}};
  }

 private:
  int64_t latent_;
  nn::Sequential layers_;
};

class Discriminator : public trainer::Model {
 public:
  explicit Discriminator(const DcganOptions& options)
      : shape_{options.channels, options.size, options.size} {
    int64_t channels = options.channels;
    for (const int64_t outputs : options.widths()) {
      layers_->push_back(nn::Conv2d(nn::Conv2dOptions(std::exchange(channels, outputs), outputs, 4)
                                        .stride(2)
                                        .padding(1)
                                        .bias(false)));
      if (layers_->size() > 1) {
        layers_->push_back(nn::BatchNorm2d(outputs));
      }
      layers_->push_back(nn::LeakyReLU(nn::LeakyReLUOptions().negative_slope(0.2).inplace(true)));
    }
    layers_->push_back(
        nn::Conv2d(nn::Conv2dOptions(channels, 1, options.smallest_side()).bias(false)));
    adopt(*this, layers_, options);
  }

  Batch forward(const Batch& batch) override {
    const torch::Tensor& images = batch["input"];
    if (images.sizes().slice(1) != c10::IntArrayRef(shape_)) {
      throw trainer::SetupError(c10::str("channels and size make ", c10::IntArrayRef(shape_),
                                         ", and each image is ", images.sizes().slice(1)));
    }
    return {{"output", layers_->forward(images).flatten()}};
  }

 private:
  std::vector<int64_t> shape_;
  nn::Sequential layers_;
};

}  // namespace

void add_dcgan(trainer::Registry& registry) {
  registry.add<Generator, GeneratorOptions>(
      "Generator", "DCGAN's generator, which turns noise into images, by default from -1 to 1.");
  registry.add<Discriminator, DcganOptions>(
      "Discriminator", "DCGAN's discriminator, which gives the logit of an image being real.");
}

}  // namespace vision

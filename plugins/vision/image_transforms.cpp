// The decoder and the augmentations of vision.ImageFolder, for any other dataset to nest.

#include <torch/torch.h>
#include <trainer/transform.h>

#include "components.h"
#include "transform.h"

namespace vision {
namespace {

using trainer::Batch;

struct ImageTensor {
  std::string name = "input";
  std::string layout = "chw";

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("name", &ImageTensor::name,
               "The name of the sample's tensor that holds the image: as a file's bytes, or as "
               "pixels from 0 to 255 if they are integers, and from 0 to 1 if they are reals.");
    args.field("layout", &ImageTensor::layout,
               "Whether an array of pixels has its channels first or last.")
        .choices({"chw", "hwc"});
  }

  Image image_in(const Batch& sample, const Crop* crop = nullptr) const {
    const torch::Tensor given = sample[name];
    if (given.dim() == 1 && given.scalar_type() == torch::kByte) {
      const torch::Tensor bytes = given.contiguous();
      return decode_image({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}, crop);
    }
    return crop == nullptr ? image_of(given) : crop->of(image_of(given));
  }

  Image image_of(const torch::Tensor& given) const {
    torch::Tensor pixels = given.dim() == 2 ? given.unsqueeze(0) : given;
    if (given.dim() == 3 && layout == "hwc") {
      pixels = given.permute({2, 0, 1});
    }
    if (pixels.dim() != 3 || (pixels.size(0) != 1 && pixels.size(0) != 3)) {
      throw trainer::SetupError(c10::str("\"", name, "\" has the shape ", given.sizes(),
                                         ", which is no image of 1 or 3 channels in the layout ",
                                         layout));
    }
    if (pixels.is_floating_point()) {
      return {.pixels = pixels.to(torch::kFloat), .white = 1};
    }
    const torch::Tensor bytes = pixels.to(torch::kByte);
    if (pixels.scalar_type() != torch::kByte && !bytes.to(pixels.scalar_type()).equal(pixels)) {
      throw trainer::SetupError(c10::str("\"", name,
                                         "\" has integers outside 0 to 255; have the "
                                         "dataset scale them to reals from 0 to 1"));
    }
    return {.pixels = bytes};
  }
};

struct DecodeImageOptions : ImageTensor, Normalization {
  static void describe(trainer::Args<DecodeImageOptions>& args) {
    Normalization::describe(args);
    ImageTensor::describe(args);
  }
};

class DecodeImage : public trainer::Transform {
 public:
  explicit DecodeImage(DecodeImageOptions options) : options_(std::move(options)) {
    options_.check();
  }

  Batch apply(Batch sample, trainer::Random& /*random*/) const override {
    const Image image = options_.image_in(sample);
    sample.set(options_.name, options_.normalize(image.pixels.to(torch::kFloat) / image.white));
    return sample;
  }

 private:
  DecodeImageOptions options_;
};

struct TransformImageOptions : ImageTensor, Transform {
  static void describe(trainer::Args<TransformImageOptions>& args) {
    Transform::describe(args);
    ImageTensor::describe(args);
  }
};

class TransformImage : public trainer::Transform {
 public:
  explicit TransformImage(TransformImageOptions options) : options_(std::move(options)) {
    options_.check();
  }

  Batch apply(Batch sample, trainer::Random& random) const override {
    const auto read = [&](const Crop* crop) { return options_.image_in(sample, crop); };
    sample.set(options_.name, options_.read_and_apply(read, random));
    return sample;
  }

  Batch apply_without_augmentation(Batch sample) const override {
    trainer::Random unused{0};
    sample.set(options_.name, options_.plain().apply(options_.image_in(sample), unused));
    return sample;
  }

 private:
  TransformImageOptions options_;
};

}  // namespace

void add_image_transforms(trainer::Registry& registry) {
  registry.add<DecodeImage, DecodeImageOptions>(
      "DecodeImage", "Turns an image file's bytes into normalized pixels, at its own size.");
  registry.add<TransformImage, TransformImageOptions>(
      "TransformImage", "Decodes, resizes, augments and normalizes an image, as ImageFolder does.");
}

}  // namespace vision

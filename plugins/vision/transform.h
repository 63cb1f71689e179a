#pragma once

#include <trainer/args.h>
#include <trainer/random.h>

#include <optional>
#include <vector>

#include "image_file.h"

namespace vision {

/// Of [C, H, W]. It is bilinear with antialiasing, as in Pillow and torchvision.
at::Tensor resized(const at::Tensor& pixels, int64_t height, int64_t width);
/// A random share of the area, with sides from 3:4 to 4:3.
at::Tensor random_crop(const at::Tensor& pixels, double min_area, trainer::Random& random);
/// Varies the brightness, contrast and saturation of an image from 0 to 1.
at::Tensor jittered(at::Tensor image, double strength, trainer::Random& random);

/// The last step for any image: its channels, and their means and deviations.
struct Normalization {
  int64_t channels = 3;
  std::vector<double> mean = {0};
  std::vector<double> std = {1};

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    using O = Normalization;
    args.field("channels", &O::channels,
               "The number of channels that the model gets: 1 for grey or depth, or 3 for colour.")
        .min(1)
        .max(3);
    args.field("mean", &O::mean,
               "Subtracted from the pixels, which go from 0 to 1. Give one value, or one for each "
               "channel.");
    args.field("std", &O::std,
               "The pixels are divided by this once the mean is subtracted. Give one value, or one "
               "for each channel.")
        .above(0);
  }

  /// Throws if the three do not go together.
  void check() const;
  /// From [1 or 3, H, W], from 0 to 1.
  at::Tensor normalize(const at::Tensor& image) const;
};

/// From a decoded image to a model's input, in the order of the fields.
struct Transform : Normalization {
  int64_t size = 224;
  std::optional<int64_t> resize;
  std::optional<double> min_crop_area;
  int64_t crop_padding = 0;
  bool flip = false;
  double color_jitter = 0;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    using O = Transform;
    args.field("size", &O::size,
               "The height and width of the square image that the model gets, in pixels.")
        .min(1)
        .max(16384);
    args.field("resize", &O::resize,
               "Resize the shorter side to this many pixels before the centre is cut out. By "
               "default it is size.")
        .min(1)
        .max(16384);
    args.field("min_crop_area", &O::min_crop_area,
               "Crop a random part with at least this share of the image's area, and resize it. "
               "0.08 is usual.")
        .above(0)
        .max(1);
    args.field(
            "crop_padding", &O::crop_padding,
            "Pad each side with this many black pixels, and crop back to size at a random place.")
        .min(0)
        .max(4096);
    args.field("flip", &O::flip, "Mirror a random half of the images, left to right.");
    args.field("color_jitter", &O::color_jitter,
               "Vary brightness, contrast and saturation at random, by up to this share.")
        .min(0)
        .max(1);
    Normalization::describe(args);
  }

  /// The same, with nothing left to chance.
  Transform plain() const;
  at::Tensor apply(const Image& image, trainer::Random& random) const;
  /// `read` gets the random crop, or null, so that it need not decode the rest of the image.
  at::Tensor read_and_apply(const std::function<Image(const Crop*)>& read,
                            trainer::Random& random) const;
};

}  // namespace vision

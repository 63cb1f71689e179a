#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <stdexcept>

namespace vision {

namespace fs = std::filesystem;

constexpr int64_t kMaxPixels = 200'000'000;

/// A file that is no usable image. The message names it.
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What an EXIF orientation does to the stored pixels: it transposes them, and then mirrors them.
constexpr bool transposes(int orientation) { return orientation >= 5; }
constexpr bool mirrors_columns(int orientation) { return orientation % 4 >= 2; }
constexpr bool mirrors_rows(int orientation) {
  return orientation % 4 == 3 || orientation % 4 == 0;
}

struct Image {
  /// [1 or 3, H, W], upright and without alpha: bytes, or for 16 bits, floats.
  at::Tensor pixels;
  /// The value of white: 255 or 65535.
  double white = 255;
  /// EXIF's orientation, from 1 to 8, which `pixels` has had applied.
  int orientation = 1;

  /// The image with its pixels as they are in the file.
  Image as_stored() const;
};

/// A rectangle of pixels.
struct Window {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;

  /// Of [C, H, W].
  at::Tensor cut_from(const at::Tensor& pixels) const {
    return pixels.narrow(1, top, height).narrow(2, left, width);
  }
};

/// The part of an image that is needed, when it will be resized to a square.
struct Crop {
  /// It is called once, with the upright image's size.
  std::function<Window(int64_t height, int64_t width)> choose;
  /// The square's side. A large JPEG file's part may come smaller, but with at least twice that.
  int64_t side = 0;

  Image of(Image whole) const {
    whole.pixels = choose(whole.pixels.size(1), whole.pixels.size(2)).cut_from(whole.pixels);
    return whole;
  }
};

/// JPEG, PNG, BMP, WebP or TIFF, by its content. Throws BadImage.
Image decode_image(std::string_view bytes, const Crop* crop = nullptr);
/// The same for a file. With `keeps_indices`, a PNG with a palette gives its numbers, not colours.
Image read_image(const fs::path& file, bool keeps_indices = false, const Crop* crop = nullptr);

bool has_image_extension(std::string_view file);

/// From [1 or 3, H, W] in floats. Grey is ITU-R 601's luma.
at::Tensor with_channels(const at::Tensor& image, int64_t channels);

}  // namespace vision

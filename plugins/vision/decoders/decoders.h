#pragma once

// One library for each format. Each decoder throws BadImage unless it has read every pixel.

#include <string_view>

#include "../image_file.h"

namespace vision {

struct StoredImage {
  /// [H, W, 1 or 3], of 8 or 16 bits.
  at::Tensor pixels;
  /// EXIF's, from 1 to 8.
  int orientation = 1;
};

/// Throws for a size past kMaxPixels.
void check_pixel_count(int64_t height, int64_t width);
/// Zeros of [H, W, C], after that check.
at::Tensor make_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type);

StoredImage decode_bmp(std::string_view bytes);
/// With a crop, it gives only that part, and skips most of the work for the rest.
StoredImage decode_jpeg(std::string_view bytes, const Crop* crop);
/// With `keeps_indices`, a palette is not applied, and values of under 8 bits are not stretched.
StoredImage decode_png(std::string_view bytes, bool keeps_indices = false);
StoredImage decode_tiff(std::string_view bytes);
StoredImage decode_webp(std::string_view bytes);

}  // namespace vision

#include "image_file.h"

#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <sstream>

#include "../common/file_type.h"
#include "../common/files.h"
#include "decoders/decoders.h"

namespace vision {
namespace {

using torch::Tensor;

/// The mirroring in an orientation, of [C, H, W].
Tensor mirrored(Tensor pixels, int orientation) {
  if (mirrors_columns(orientation)) {
    pixels = pixels.flip(2);
  }
  return mirrors_rows(orientation) ? pixels.flip(1) : pixels;
}

Image upright(const StoredImage& stored) {
  const bool deep = stored.pixels.scalar_type() == torch::kUInt16;
  const Tensor planes = (deep ? stored.pixels.to(torch::kFloat) : stored.pixels).permute({2, 0, 1});
  return {.pixels = mirrored(transposes(stored.orientation) ? planes.transpose(1, 2) : planes,
                             stored.orientation),
          .white = deep ? 65535.0 : 255.0,
          .orientation = stored.orientation};
}

StoredImage decode_whole(std::string_view bytes, bool keeps_indices) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\x89PNG")) {
    return decode_png(bytes, keeps_indices);
  }
  if (bytes.starts_with("BM")) {
    return decode_bmp(bytes);
  }
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) {
    return decode_webp(bytes);
  }
  if (std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
                         bytes.substr(0, 4)) > 0) {
    return decode_tiff(bytes);
  }
  throw BadImage(bytes.empty()
                     ? "it is empty"
                     : "it is not JPEG, PNG, BMP, WebP or TIFF" + common::real_type_in(bytes));
}

Image decode(std::string_view bytes, bool keeps_indices, const Crop* crop) {
  if (bytes.starts_with("\xFF\xD8")) {
    return upright(decode_jpeg(bytes, crop));
  }
  const Image image = upright(decode_whole(bytes, keeps_indices));
  return crop == nullptr ? image : crop->of(image);
}

}  // namespace

void check_pixel_count(int64_t height, int64_t width) {
  if (height <= 0 || width <= 0 || height > kMaxPixels / width) {
    throw BadImage(
        c10::str("it claims ", width, " x ", height, " pixels, and the limit is ", kMaxPixels));
  }
}

Tensor make_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type) {
  check_pixel_count(height, width);
  return torch::zeros({height, width, channels}, type);
}

Image Image::as_stored() const {
  const Tensor planes = mirrored(pixels, orientation);
  return {.pixels = transposes(orientation) ? planes.transpose(1, 2) : planes, .white = white};
}

Image decode_image(std::string_view bytes, const Crop* crop) {
  return decode(bytes, /*keeps_indices=*/false, crop);
}

Image read_image(const fs::path& file, bool keeps_indices, const Crop* crop) {
  try {
    const std::ifstream stream(file, std::ios::binary);
    if (!stream) {
      throw BadImage(c10::utils::str_error(errno));
    }
    std::ostringstream all;
    all << stream.rdbuf();
    return decode(all.view(), keeps_indices, crop);
  } catch (const BadImage& problem) {
    throw BadImage(file.string() + " cannot be read: " + problem.what());
  }
}

bool has_image_extension(std::string_view file) {
  constexpr std::array kExtensions = {".jpg", ".jpeg", ".jpe", ".jfif", ".png",
                                      ".bmp", ".webp", ".tif", ".tiff"};
  return std::ranges::count(kExtensions, common::lower_extension(file)) > 0;
}

Tensor with_channels(const Tensor& image, int64_t channels) {
  if (image.size(0) == 3 && channels == 1) {
    return (0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]).unsqueeze(0);
  }
  return image.expand({channels, -1, -1});
}

}  // namespace vision

#include "image_file.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <png.h>
#include <torch/torch.h>
#include <turbojpeg.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "../common/files.h"
#include "exif.h"

namespace vision {
namespace {

using torch::Tensor;

Tensor make_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type) {
  if (height <= 0 || width <= 0 || height * width > kMaxPixels) {
    throw BadImage(
        c10::str("it claims ", width, " x ", height, " pixels, and the limit is ", kMaxPixels));
  }
  return torch::zeros({height, width, channels}, type);
}

/// From [H, W, C] as stored to [C, H, W] as it is meant to be seen.
Tensor upright(Tensor pixels, int orientation) {
  if (orientation >= 5) {
    pixels = pixels.transpose(0, 1);
  }
  if (orientation % 4 == 2 || orientation % 4 == 3) {
    pixels = pixels.flip(1);
  }
  if (orientation % 4 == 3 || orientation % 4 == 0) {
    pixels = pixels.flip(0);
  }
  return pixels.permute({2, 0, 1});
}

Image decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    // Real files often have stray bytes, which cost no pixel. One that ends early is another
    // matter.
    const std::string reason = status == 0 ? "" : tjGetErrorStr2(decoder.get());
    if (status != 0 && (tjGetErrorCode(decoder.get()) == TJERR_FATAL ||
                        reason.find("remature end") != std::string::npos)) {
      throw BadImage(reason);
    }
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0;
  int height = 0;
  int sampling = 0;
  int space = 0;
  check(tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &sampling, &space));
  const bool inks = space == TJCS_CMYK || space == TJCS_YCCK;
  const int lights = space == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB;
  const int format = inks ? TJPF_CMYK : lights;
  Tensor pixels = make_pixels(height, width, tjPixelSize[format], torch::kByte);
  check(tjDecompress2(decoder.get(), data, bytes.size(), pixels.data_ptr<uint8_t>(), width, 0,
                      height, format, TJFLAG_LIMITSCANS));
  if (inks) {
    // Adobe's files, which are all that occur, store each ink inverted.
    pixels = (pixels.slice(2, 0, 3) * (pixels.slice(2, 3) / 255.0)).round().to(torch::kByte);
  }
  return {.pixels = upright(pixels, orientation_in_jpeg(bytes))};
}

Image decode_png(std::string_view bytes) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, png_const_charp reason) { throw BadImage(reason); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
  const auto release = c10::make_scope_exit([&] { png_destroy_read_struct(&png, &info, nullptr); });
  png_set_read_fn(png, static_cast<void*>(&bytes),
                  [](png_structp reader, png_bytep target, std::size_t size) {
                    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(reader));
                    if (size > rest.size()) {
                      png_error(reader, "it is truncated");
                    }
                    std::memcpy(target, rest.data(), size);
                    rest.remove_prefix(size);
                  });
  png_read_info(png, info);
  png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const bool deep = png_get_bit_depth(png, info) == 16;
  const Tensor pixels =
      make_pixels(png_get_image_height(png, info), png_get_image_width(png, info),
                  png_get_channels(png, info), deep ? torch::kUInt16 : torch::kByte);
  for (int64_t row = 0; row < passes * pixels.size(0); ++row) {
    png_read_row(png,
                 static_cast<png_bytep>(pixels.data_ptr()) +
                     (row % pixels.size(0) * pixels.stride(0) * pixels.element_size()),
                 nullptr);
  }
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_size, &exif);
  return {.pixels = upright(deep ? pixels.to(torch::kFloat) : pixels,
                            orientation_in_exif({reinterpret_cast<const char*>(exif), exif_size})),
          .white = deep ? 65535.0 : 255.0};
}

}  // namespace

Image read_image(const fs::path& file) {
  try {
    const std::ifstream stream(file, std::ios::binary);
    if (!stream) {
      throw BadImage(c10::utils::str_error(errno));
    }
    std::ostringstream all;
    all << stream.rdbuf();
    if (all.view().starts_with("\xFF\xD8")) {
      return decode_jpeg(all.view());
    }
    if (all.view().starts_with("\x89PNG")) {
      return decode_png(all.view());
    }
    throw BadImage("it is neither JPEG nor PNG");
  } catch (const BadImage& problem) {
    throw BadImage(file.string() + " cannot be read: " + problem.what());
  }
}

bool has_image_extension(const fs::path& file) {
  const std::string extension = common::lower_extension(file);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

Tensor with_channels(const Tensor& image, int64_t channels) {
  if (image.size(0) == 3 && channels == 1) {
    return (0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]).unsqueeze(0);
  }
  return image.expand({channels, -1, -1});
}

}  // namespace vision

#include "plugins/runtime/tensorboard/media.h"

#include <png.h>

#include "sdk/host/tensor_bytes.h"

namespace trainer::tensorboard {
namespace {

std::string little_endian(std::int64_t value, std::size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

}  // namespace

std::string encode_png(const at::Tensor& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.format = (image.size(0) >= 3 ? PNG_FORMAT_FLAG_COLOR : 0) |
               (image.size(0) == 4 ? PNG_FORMAT_FLAG_ALPHA : 0);
  png.height = static_cast<png_uint_32>(image.size(1));
  png.width = static_cast<png_uint_32>(image.size(2));
  const at::Tensor pixels = image.permute({1, 2, 0}).contiguous();
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, /*convert_to_8_bit=*/0,
                                pixels.const_data_ptr(), /*row_stride=*/0, nullptr) == 0) {
    host::fail("an image of {} x {} pixels cannot be written as PNG: {}", png.width, png.height,
               static_cast<const char*>(png.message));
  }
  bytes.resize(size);
  return bytes;
}

std::string encode_wav(const at::Tensor& samples, std::int64_t sample_rate) {
  const std::string data(host::bytes_of(samples.t().contiguous()));
  const std::int64_t channels = samples.size(0);
  return "RIFF" + little_endian(36 + std::ssize(data), 4) + "WAVEfmt " + little_endian(16, 4) +
         little_endian(1, 2) + little_endian(channels, 2) + little_endian(sample_rate, 4) +
         little_endian(sample_rate * 2 * channels, 4) + little_endian(2 * channels, 2) +
         little_endian(16, 2) + "data" + little_endian(std::ssize(data), 4) + data;
}

}  // namespace trainer::tensorboard

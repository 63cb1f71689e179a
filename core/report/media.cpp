#include "core/report/media.h"

#include <ATen/ATen.h>
#include <zlib.h>

#include <stdexcept>

#include "core/checkpoint/tensors.h"

namespace trainer::core {
namespace {

std::string little_endian(std::int64_t value, std::size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

std::string big_endian32(std::int64_t value) {
  const std::string bytes = little_endian(value, 4);
  return {bytes.rbegin(), bytes.rend()};
}

std::string png_chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian32(std::ssize(data)) + body + big_endian32(static_cast<std::int64_t>(crc));
}

std::string deflated(std::string_view raw) {
  uLongf size = compressBound(raw.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(raw.data()), raw.size()) != Z_OK) {
    throw std::runtime_error("zlib could not compress an image");
  }
  packed.resize(size);
  return packed;
}

at::Tensor quantized(const at::Tensor& values, double low, double scale, at::ScalarType type) {
  return values.to(at::kFloat).nan_to_num().clamp(low, 1).mul(scale).round().to(type);
}

}  // namespace

Png encode_png(const at::Tensor& image) {
  at::Tensor planes = (image.dim() == 2 ? image.unsqueeze(0) : image).detach().cpu();
  if (planes.dim() != 3 || planes.numel() == 0 || planes.size(0) == 2 || planes.size(0) > 4) {
    throw std::invalid_argument(c10::str(
        "log_image takes [H, W], or [C, H, W] with 1, 3 or 4 channels, not ", image.sizes()));
  }
  if (planes.scalar_type() != at::kByte) {
    planes = quantized(planes, 0, 255, at::kByte);
  }
  Png png{
      .bytes = {}, .channels = planes.size(0), .height = planes.size(1), .width = planes.size(2)};
  // Each row starts with its filter's number, and 0 is none.
  const at::Tensor rows =
      at::constant_pad_nd(planes.permute({1, 2, 0}).reshape({png.height, -1}), {1, 0}).contiguous();
  const char colour_type =
      std::to_array<char>({0, 0, 2, 6}).at(static_cast<std::size_t>(png.channels - 1));
  const std::string header =
      big_endian32(png.width) + big_endian32(png.height) + std::string{8, colour_type, 0, 0, 0};
  png.bytes = "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) +
              png_chunk("IDAT", deflated(bytes_of(rows))) + png_chunk("IEND", "");
  return png;
}

Wav encode_wav(const at::Tensor& samples, std::int64_t sample_rate) {
  constexpr std::int64_t kMaxChannels = 32;
  const at::Tensor channels = (samples.dim() == 1 ? samples.unsqueeze(0) : samples).detach().cpu();
  if (channels.dim() != 2 || channels.size(0) < 1 || channels.size(0) > kMaxChannels ||
      sample_rate < 1) {
    throw std::invalid_argument(c10::str("log_audio takes [T] or [C, T] and a positive rate, not ",
                                         samples.sizes(), " and ", sample_rate));
  }
  Wav wav{.bytes = {},
          .channels = channels.size(0),
          .frames = channels.size(1),
          .sample_rate = sample_rate};
  const std::string data(bytes_of(quantized(channels, -1, 32767, at::kShort).t().contiguous()));
  const std::int64_t frame_bytes = 2 * wav.channels;
  wav.bytes = "RIFF" + little_endian(36 + std::ssize(data), 4) + "WAVEfmt " + little_endian(16, 4) +
              little_endian(1, 2) + little_endian(wav.channels, 2) + little_endian(sample_rate, 4) +
              little_endian(sample_rate * frame_bytes, 4) + little_endian(frame_bytes, 2) +
              little_endian(16, 2) + "data" + little_endian(std::ssize(data), 4) + data;
  return wav;
}

}  // namespace trainer::core

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

namespace trainer::core {

struct Png {
  std::string bytes;
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct Wav {
  std::string bytes;
  std::int64_t channels = 0;
  std::int64_t frames = 0;
  std::int64_t sample_rate = 0;
};

/// Takes what Context::log_image does.
Png encode_png(const at::Tensor& image);

/// Takes what Context::log_audio does, and writes 16-bit samples.
Wav encode_wav(const at::Tensor& samples, std::int64_t sample_rate);

}  // namespace trainer::core

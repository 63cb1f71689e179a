#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

namespace trainer::tensorboard {

/// `image` is [C, H, W] of bytes, with 1, 3 or 4 channels.
std::string encode_png(const at::Tensor& image);

/// `samples` is [C, T] of 16-bit integers.
std::string encode_wav(const at::Tensor& samples, std::int64_t sample_rate);

}  // namespace trainer::tensorboard

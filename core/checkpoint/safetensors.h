#pragma once

#include <functional>
#include <string_view>

#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

constexpr std::uint64_t kMaxSafetensorsHeader = std::uint64_t{32} << 20U;

/// Hands the file's bytes to `write`, piece by piece.
void write_safetensors(const TensorMap& tensors, const host::ByteWriter& write,
                       const host::Metadata& metadata = {});

bool fits_safetensors(const at::Tensor& tensor);

/// Copies the tensors out. Throws an Error with the reason if the bytes are not a whole file.
TensorMap parse_safetensors(std::string_view bytes);

/// The same format, for code that takes any format.
const host::WeightsFormat& safetensors_format();

}  // namespace trainer::core

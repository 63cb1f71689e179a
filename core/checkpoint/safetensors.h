#pragma once

#include <functional>
#include <string_view>

#include "core/checkpoint/tensors.h"

namespace trainer::core {

constexpr std::uint64_t kMaxSafetensorsHeader = std::uint64_t{32} << 20U;

/// Hands the file's bytes to `write`, piece by piece.
void write_safetensors(const TensorMap& tensors,
                       const std::function<void(std::string_view)>& write);

bool looks_like_safetensors(std::string_view bytes);

/// Copies the tensors out. Throws an Error with the reason if the bytes are not a whole file.
TensorMap parse_safetensors(std::string_view bytes);

}  // namespace trainer::core

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::core {

using TensorMap = std::map<std::string, at::Tensor>;

constexpr std::size_t kMaxDimensions = 64;

/// The number of elements in a shape from a file. Throws if it is negative or overflows.
std::int64_t checked_numel(const std::vector<std::int64_t>& shape);

/// A new 1-D tensor with a copy of `bytes`.
at::Tensor tensor_from_bytes(std::string_view bytes, at::ScalarType type);

/// The memory of a contiguous tensor on the CPU.
std::string_view bytes_of(const at::Tensor& tensor);

/// A contiguous copy on the CPU, which later training cannot change.
at::Tensor frozen_copy(const at::Tensor& tensor);

template <class Tensors>
TensorMap frozen_copies(const Tensors& tensors) {
  TensorMap copies;
  for (const auto& [name, tensor] : tensors) {
    copies[name] = frozen_copy(tensor);
  }
  return copies;
}

/// The names whose tensors are not the same bit for bit, or are in only one of the two.
std::vector<std::string> differing_names(const TensorMap& first, const TensorMap& second);

}  // namespace trainer::core

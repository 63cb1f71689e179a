#pragma once

// What every reader and writer of tensor files needs.

#include <ATen/ATen.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/host/error.h"

namespace trainer::host {

using TensorMap = std::map<std::string, at::Tensor>;

constexpr std::size_t kMaxDimensions = 64;

/// The number of elements in a shape from a file. Throws if it is negative or overflows.
inline std::int64_t checked_numel(const std::vector<std::int64_t>& shape) {
  // The limit leaves room to multiply by any element's size. A zero counts as 1, as in strides.
  constexpr std::int64_t kMaxElements = std::int64_t{1} << 56U;
  std::int64_t span = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > kMaxElements / span || shape.size() > kMaxDimensions) {
      fail("a tensor has an impossible shape");
    }
    span *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : span;
}

/// A new 1-D tensor with a copy of `bytes`.
inline at::Tensor tensor_from_bytes(std::string_view bytes, at::ScalarType type) {
  const auto count = static_cast<std::int64_t>(bytes.size() / c10::elementSize(type));
  at::Tensor tensor = at::empty({count}, type);
  if (count > 0) {
    bytes.copy(static_cast<char*>(tensor.data_ptr()), tensor.nbytes());
  }
  return tensor;
}

/// The memory of a contiguous tensor on the CPU.
inline std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

}  // namespace trainer::host

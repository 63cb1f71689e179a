#include "core/checkpoint/tensors.h"

#include <ATen/ATen.h>

#include "core/base/error.h"

namespace trainer::core {

std::int64_t checked_numel(const std::vector<std::int64_t>& shape) {
  // Leaves room to multiply by any element's size. Zeros are passed over, as strides do.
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

at::Tensor tensor_from_bytes(std::string_view bytes, at::ScalarType type) {
  const auto count = static_cast<std::int64_t>(bytes.size() / c10::elementSize(type));
  at::Tensor tensor = at::empty({count}, type);
  if (count > 0) {
    bytes.copy(static_cast<char*>(tensor.data_ptr()), tensor.nbytes());
  }
  return tensor;
}

std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

at::Tensor frozen_copy(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor.detach());
}

std::vector<std::string> differing_names(const TensorMap& first, const TensorMap& second) {
  const auto same = [](const at::Tensor& one, const at::Tensor& other) {
    return one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
           bytes_of(frozen_copy(one)) == bytes_of(frozen_copy(other));
  };
  TensorMap both = first;
  both.insert(second.begin(), second.end());
  std::vector<std::string> names;
  for (const auto& [name, tensor] : both) {
    if (!first.contains(name) || !second.contains(name) || !same(tensor, second.at(name))) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace trainer::core

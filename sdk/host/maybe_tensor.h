#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace trainer::host {

/// An operator's optional argument, which callers leave out in either of two ways.
using MaybeTensor = std::optional<at::Tensor>;

inline bool is_given(const MaybeTensor& tensor) { return tensor && tensor->defined(); }

}  // namespace trainer::host

#pragma once

#include <ATen/core/Tensor.h>

namespace standard {

/// A frozen weight in fp32, if it is kept in a narrower type. An absent bias stays absent.
inline at::Tensor widened(const at::Tensor& weight) {
  return weight.defined() ? weight.to(at::promote_types(weight.scalar_type(), at::kFloat)) : weight;
}

}  // namespace standard

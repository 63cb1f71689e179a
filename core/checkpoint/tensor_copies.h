#pragma once

#include "sdk/host/weights_format.h"

namespace trainer::core {

using host::bytes_of;
using host::StateDict;
using host::tensor_from_bytes;
using host::TensorMap;

/// A contiguous copy on the CPU, which later training cannot change.
at::Tensor cpu_copy(const at::Tensor& tensor);

template <class Tensors>
TensorMap cpu_copies(const Tensors& tensors) {
  TensorMap copies;
  for (const auto& [name, tensor] : tensors) {
    copies[name] = cpu_copy(tensor);
  }
  return copies;
}

}  // namespace trainer::core

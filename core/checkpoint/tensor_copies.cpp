#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

at::Tensor cpu_copy(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor.detach());
}

}  // namespace trainer::core

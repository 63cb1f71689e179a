#pragma once

// Operators that do the work of several of LibTorch's in one pass. The bundled models and imported
// graphs call them through plugins/common/fused.h, and use LibTorch's where these give no result.

#include "plugins/runtime/cpu_kernels/kernels.h"

namespace trainer::cpu_kernels {

/// In the order of the schema. Each tensor among them is defined, and in this processor's memory.
using Arguments = c10::ArrayRef<c10::IValue>;
using Tensors = std::vector<at::Tensor>;

struct FusedOperator {
  /// It returns Tensor[], which is empty for arguments that it does not serve.
  const char* schema;
  bool (*serves)(Arguments arguments);
  /// The result, and then whatever `backward` needs beside the arguments.
  Tensors (*forward)(Arguments arguments);
  /// How many of the first arguments have a gradient. Without any, the rest is not needed.
  std::size_t differentiable = 0;
  Tensors (*backward)(Arguments arguments, at::TensorList kept,
                      const at::Tensor& gradient) = nullptr;
  /// The same result from LibTorch's operators, which give the second derivatives.
  at::Tensor (*reference)(Arguments arguments) = nullptr;
  /// Whether it is linear in its first argument. That is then not kept, and `backward` gets zeros.
  bool is_linear = false;

  void add_to(torch::Library& library) const;
};

void add_batch_norm_pool(torch::Library& library);
void add_cross_entropy(torch::Library& library);
/// It also puts the operator behind LibTorch's rms_norm.
void add_rms_norm(torch::Library& library, torch::Library& composites);
void add_rope(torch::Library& library);
void add_swiglu(torch::Library& library);
void add_widening_product(torch::Library& library);

}  // namespace trainer::cpu_kernels

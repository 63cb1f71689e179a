#pragma once

// Kernels that stand in for LibTorch's own, below autograd, so that every plugin gets them. Each
// serves fp32 in the layouts that training meets, and hands any other case back to LibTorch. With
// one thread count on one kind of processor, each gives the same bits every time.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "sdk/host/maybe_tensor.h"

namespace trainer::cpu_kernels {

using host::is_given;
using host::MaybeTensor;

void add_attention(torch::Library& library);
void add_batch_norm(torch::Library& library);
void add_gelu(torch::Library& library);
void add_gemm(torch::Library& library);
void add_lstm(torch::Library& library);
void add_max_pool(torch::Library& library);
void add_norm(torch::Library& library);

/// The values that are worth waking another thread for.
constexpr std::int64_t kGrain = 8192;

/// Whether each tensor has values, in fp32, in this processor's memory.
template <class... Tensors>
bool hold_floats(const Tensors&... tensors) {
  return ((tensors.is_cpu() && tensors.scalar_type() == at::kFloat && tensors.numel() > 0) && ...);
}

}  // namespace trainer::cpu_kernels

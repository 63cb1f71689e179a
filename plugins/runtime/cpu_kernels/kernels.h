#pragma once

// Kernels that stand in for LibTorch's own, below autograd, so that every plugin gets them. Each
// serves fp32 and bf16 in the layouts that training meets, and hands any other case back to
// LibTorch. With one thread count on one kind of processor, each gives the same bits every time.

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "sdk/host/maybe_tensor.h"

namespace trainer::cpu_kernels {

using host::is_given;
using host::MaybeTensor;

void add_adam(torch::Library& library);
void add_attention(torch::Library& library);
void add_batch_norm(torch::Library& library);
void add_convolution(torch::Library& library);
void add_gelu(torch::Library& library);
void add_gemm(torch::Library& library);
void add_gemm_by_onednn(torch::Library& library);
void add_lstm(torch::Library& library);
void add_max_pool(torch::Library& library);
void add_norm(torch::Library& library);

/// The values that are worth waking another thread for.
constexpr std::int64_t kGrain = 8192;

/// Calls `work(row)` for each row, on as many threads as rows of this width are worth.
template <class Work>
void for_each_row(std::int64_t rows, std::int64_t width, const Work& work) {
  at::parallel_for(0, rows, 1 + (kGrain / width), [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) {
      work(row);
    }
  });
}

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

/// Whether each tensor has values of this type in this processor's memory.
template <class... Tensors>
bool hold(at::ScalarType type, const Tensors&... tensors) {
  return ((tensors.is_cpu() && tensors.layout() == at::kStrided && tensors.scalar_type() == type &&
           tensors.numel() > 0) &&
          ...);
}

template <class... Tensors>
bool hold_floats(const Tensors&... tensors) {
  return hold(at::kFloat, tensors...);
}

/// Whether all are in fp32, or all in bf16.
template <class... Tensors>
bool hold_reals(const Tensors&... tensors) {
  return hold(at::kFloat, tensors...) || hold(at::kBFloat16, tensors...);
}

}  // namespace trainer::cpu_kernels

#pragma once

#include <dnnl.h>

namespace trainer::cpu_kernels {

/// oneDNN's fp32 matrix product. LibTorch contains oneDNN, but does not export this, so the first
/// call loads a copy of our own. Throws an Error if that fails.
decltype(&dnnl_sgemm) onednn_sgemm();

}  // namespace trainer::cpu_kernels

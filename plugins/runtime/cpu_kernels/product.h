#pragma once

// The matrix product in fp32. Unlike a BLAS call, it lets a kernel pack an operand once for many
// products, and multiply blocks that are still in the cache.

#include "plugins/runtime/cpu_kernels/panels.h"

namespace trainer::cpu_kernels {

/// The rows of a result that are computed together. Blocks of rows are best a multiple of it.
constexpr std::int64_t kTileRows = 6;

/// result = scale * left * right, plus the old result or else a bias.
struct Epilogue {
  float scale = 1;
  bool accumulates = false;
  /// A value for each column.
  const float* bias = nullptr;

  Epilogue from(std::int64_t column) const {
    return {
        .scale = scale, .accumulates = accumulates, .bias = bias == nullptr ? bias : bias + column};
  }
};

/// It uses all threads, unless it is called inside a parallel region. `result` is not transposed,
/// and no size is zero. `Right` is a MatrixOf, or Panels that may be larger than needed.
template <class Right>
void multiply(const Matrix& result, const Matrix& left, const Right& right,
              const Epilogue& epilogue = {});

}  // namespace trainer::cpu_kernels

#pragma once

// The innermost loops of a matrix product, on one thread.

#include "plugins/runtime/cpu_kernels/product.h"

namespace trainer::cpu_kernels {

constexpr std::int64_t kLineFloats = 16;

/// A product with a block of the right operand that fits the second-level cache. From one tile's
/// rows of `left` to the next's is `tile_step`, so a copy can have each tile's in one piece.
void multiply_tiles(const Matrix& result, const Matrix& left, std::int64_t tile_step,
                    const Panels& right, const Epilogue& epilogue);

}  // namespace trainer::cpu_kernels

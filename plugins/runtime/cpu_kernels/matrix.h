#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {

/// Whether the last dimension is contiguous, and the rows do not overlap.
bool has_rows(const at::Tensor& tensor);

/// A view of values. Each row is contiguous, or if `transposed`, each column.
template <class Value>
struct MatrixOf {
  Value* data = nullptr;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t stride = 0;
  bool transposed = false;

  /// The tensor's first matrix, in its last two dimensions. The tensor must be `as_matrices`.
  static MatrixOf of(const at::Tensor& tensor) {
    const bool transposed = !has_rows(tensor);
    const std::int64_t outer = transposed ? -1 : -2;
    return {.data = tensor.data_ptr<Value>(),
            .height = tensor.size(-2),
            .width = tensor.size(-1),
            .stride = tensor.size(outer) == 1 ? tensor.size(-3 - outer) : tensor.stride(outer),
            .transposed = transposed};
  }

  Value* row(std::int64_t index) const { return data + (index * (transposed ? 1 : stride)); }
  MatrixOf rows(std::int64_t first, std::int64_t count) const {
    return {.data = row(first),
            .height = count,
            .width = width,
            .stride = stride,
            .transposed = transposed};
  }
  MatrixOf columns(std::int64_t first, std::int64_t count) const {
    return t().rows(first, count).t();
  }
  /// What is below and right of this place.
  MatrixOf from(std::int64_t first_row, std::int64_t first_column) const {
    return rows(first_row, height - first_row).columns(first_column, width - first_column);
  }
  MatrixOf t() const {
    return {.data = data,
            .height = width,
            .width = height,
            .stride = stride,
            .transposed = !transposed};
  }
  /// The same shape, `offset` values further on.
  MatrixOf moved(std::int64_t offset) const {
    MatrixOf other = *this;
    other.data += offset;
    return other;
  }
  /// Rows that are a multiple of 1 KB apart fall into the same few sets of the cache.
  bool crowds_cache() const { return stride % 256 == 0; }
};

using Matrix = MatrixOf<float>;

/// The tensor, or a copy if a Matrix cannot describe its last two dimensions.
at::Tensor as_matrices(const at::Tensor& tensor);

/// Likewise, and the Matrix is not transposed.
at::Tensor as_rows(const at::Tensor& tensor);

/// Uninitialised, and with rows spaced so that they do not compete for the same sets of the cache.
at::Tensor scratch_matrix(std::int64_t height, std::int64_t width);

template <class Value>
void add_to(float* sums, const Value* values, std::int64_t count) {
  vectorized([=] {
#pragma omp simd
    for (std::int64_t at = 0; at < count; ++at) {
      sums[at] += load(values[at]);
    }
  });
}

/// Neither is transposed, and `target` has at least the size of `source`.
template <class To, class From>
void copy_rows(const MatrixOf<To>& target, const MatrixOf<From>& source) {
  vectorized([=] {
    for (std::int64_t row = 0; row < source.height; ++row) {
      To* to = target.row(row);
      const From* from = source.row(row);
#pragma omp simd
      for (std::int64_t at = 0; at < source.width; ++at) {
        store(to[at], load(from[at]));
      }
    }
  });
}

}  // namespace trainer::cpu_kernels

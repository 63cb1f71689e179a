#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace trainer::cpu_kernels {

/// A view of floats. Each row is contiguous, or if `transposed`, each column.
struct Matrix {
  float* data = nullptr;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t stride = 0;
  bool transposed = false;

  /// The tensor's first matrix, in its last two dimensions. The tensor must be `as_matrices`.
  static Matrix of(const at::Tensor& tensor);

  float* row(std::int64_t index) const { return data + (index * (transposed ? 1 : stride)); }
  Matrix rows(std::int64_t first, std::int64_t count) const {
    return {.data = row(first),
            .height = count,
            .width = width,
            .stride = stride,
            .transposed = transposed};
  }
  Matrix columns(std::int64_t first, std::int64_t count) const {
    return t().rows(first, count).t();
  }
  Matrix t() const {
    return {.data = data,
            .height = width,
            .width = height,
            .stride = stride,
            .transposed = !transposed};
  }
  /// The same shape, `offset` floats further on.
  Matrix moved(std::int64_t offset) const {
    Matrix other = *this;
    other.data += offset;
    return other;
  }
};

/// The tensor, or a copy if a Matrix cannot describe its last two dimensions.
at::Tensor as_matrices(const at::Tensor& tensor);

/// Likewise, and the Matrix is not transposed.
at::Tensor as_rows(const at::Tensor& tensor);

/// Uninitialised, and with rows spaced so that they do not compete for the same sets of the cache.
at::Tensor scratch_matrix(std::int64_t height, std::int64_t width);

/// result = alpha * left * right + beta * result, by oneDNN. `result` is not transposed, and with a
/// `beta` of 0 is not read. Inside a parallel region, it uses the calling thread alone.
void multiply(const Matrix& result, const Matrix& left, const Matrix& right, float alpha = 1,
              float beta = 0);

}  // namespace trainer::cpu_kernels

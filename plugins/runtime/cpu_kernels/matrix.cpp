#include "plugins/runtime/cpu_kernels/matrix.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/onednn.h"

namespace trainer::cpu_kernels {
namespace {

bool is_contiguous_along(const at::Tensor& tensor, std::int64_t inner, std::int64_t outer) {
  return (tensor.size(inner) == 1 || tensor.stride(inner) == 1) &&
         (tensor.size(outer) == 1 || tensor.stride(outer) >= tensor.size(inner));
}

bool has_rows(const at::Tensor& tensor) { return is_contiguous_along(tensor, -1, -2); }

void sgemm(const Matrix& result, const Matrix& left, const Matrix& right, float alpha, float beta) {
  const dnnl_status_t status =
      onednn_sgemm()(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', result.height,
                     result.width, left.width, alpha, left.data, left.stride, right.data,
                     right.stride, beta, result.data, result.stride);
  TORCH_CHECK(status == dnnl_success, "oneDNN failed to multiply matrices, with status ",
              static_cast<int>(status), status == dnnl_out_of_memory ? ": out of memory" : "");
}

/// Rows that are a multiple of 1 KB apart fall into the same few sets of the cache.
bool crowds_cache(const Matrix& matrix) { return matrix.stride % 256 == 0; }

/// The rows, or if they crowd the cache, a copy of them in `scratch`.
Matrix spread_out(const Matrix& rows, at::Tensor& scratch) {
  if (!crowds_cache(rows)) {
    return rows;
  }
  if (!scratch.defined()) {
    scratch = scratch_matrix(rows.height, rows.width);
  }
  const Matrix copy = Matrix::of(scratch).rows(0, rows.height);
  at::parallel_for(0, rows.height, 1 + (kGrain / rows.width), [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      std::copy_n(rows.row(row), rows.width, copy.row(row));
    }
  });
  return copy;
}

}  // namespace

Matrix Matrix::of(const at::Tensor& tensor) {
  const bool transposed = !has_rows(tensor);
  const std::int64_t outer = transposed ? -1 : -2;
  return {.data = tensor.data_ptr<float>(),
          .height = tensor.size(-2),
          .width = tensor.size(-1),
          .stride = tensor.size(outer) == 1 ? tensor.size(-3 - outer) : tensor.stride(outer),
          .transposed = transposed};
}

at::Tensor as_matrices(const at::Tensor& tensor) {
  return is_contiguous_along(tensor, -2, -1) ? tensor : as_rows(tensor);
}

at::Tensor as_rows(const at::Tensor& tensor) {
  return has_rows(tensor) ? tensor : tensor.contiguous();
}

at::Tensor scratch_matrix(std::int64_t height, std::int64_t width) {
  constexpr std::int64_t kCacheLine = 16;
  const std::int64_t lines = (width + kCacheLine - 1) / kCacheLine;
  return at::empty_strided({height, width}, {(lines + 1 - (lines % 2)) * kCacheLine, 1},
                           at::kFloat);
}

void multiply(const Matrix& result, const Matrix& left, const Matrix& right, float alpha,
              float beta) {
  // For a weight's gradient, which has this form, oneDNN reads both operands where they are. With
  // a layer of 512 or 1,024 units, that halves its speed.
  constexpr std::int64_t kSlice = 256;
  if (!left.transposed || right.transposed || !(crowds_cache(left) || crowds_cache(right)) ||
      std::min({result.height, result.width, left.width}) < kSlice / 2) {
    sgemm(result, left, right, alpha, beta);
    return;
  }
  at::Tensor left_scratch;
  at::Tensor right_scratch;
  for (std::int64_t first = 0; first < left.width; first += kSlice) {
    const std::int64_t count = std::min(kSlice, left.width - first);
    sgemm(result, spread_out(left.t().rows(first, count), left_scratch).t(),
          spread_out(right.rows(first, count), right_scratch), alpha, first == 0 ? beta : 1);
  }
}

}  // namespace trainer::cpu_kernels

#include "plugins/runtime/cpu_kernels/matrix.h"

#include <ATen/ATen.h>

namespace trainer::cpu_kernels {
namespace {

bool is_contiguous_along(const at::Tensor& tensor, std::int64_t inner, std::int64_t outer) {
  return (tensor.size(inner) == 1 || tensor.stride(inner) == 1) &&
         (tensor.size(outer) == 1 || tensor.stride(outer) >= tensor.size(inner));
}

}  // namespace

bool has_rows(const at::Tensor& tensor) { return is_contiguous_along(tensor, -1, -2); }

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

}  // namespace trainer::cpu_kernels

// The matrix products behind linear layers and matmul(), by oneDNN in place of LibTorch's BLAS.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/matrix.h"
#include "plugins/runtime/cpu_kernels/processor.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

bool can_multiply(const Tensor& left, const Tensor& right, int64_t dimensions) {
  // With a row or a column as the result, BLAS's matrix-vector product is faster.
  return hold_floats(left, right) && left.dim() == dimensions && right.dim() == dimensions &&
         left.size(-1) == right.size(-2) && left.size(-2) > 1 && right.size(-1) > 1;
}

/// Without instructions for bf16, LibTorch multiplies it in plain loops. Widened, it still gives
/// what the instructions would: sums in fp32, rounded once.
template <class... Tensors>
bool needs_widening(const Tensors&... tensors) {
  return ((tensors.scalar_type() == at::kBFloat16) && ...) && !has_bf16();
}

Tensor wide(const Tensor& tensor) { return tensor.to(at::kFloat); }

Tensor mm(const Tensor& left, const Tensor& right) {
  if (needs_widening(left, right)) {
    return cpu_kernels::mm(wide(left), wide(right)).to(at::kBFloat16);
  }
  if (!can_multiply(left, right, 2)) {
    return at::cpu::mm(left, right);
  }
  Tensor result = at::empty({left.size(0), right.size(1)}, left.options());
  multiply(Matrix::of(result), Matrix::of(as_matrices(left)), Matrix::of(as_matrices(right)));
  return result;
}

Tensor addmm(const Tensor& bias, const Tensor& left, const Tensor& right, const at::Scalar& beta,
             const at::Scalar& alpha) {
  if (needs_widening(bias, left, right)) {
    return cpu_kernels::addmm(wide(bias), wide(left), wide(right), beta, alpha).to(at::kBFloat16);
  }
  if (!can_multiply(left, right, 2) || !hold_floats(bias) || !beta.equal(1) || !alpha.equal(1) ||
      !at::is_expandable_to(bias.sizes(), {left.size(0), right.size(1)})) {
    return at::cpu::addmm(bias, left, right, beta, alpha);
  }
  Tensor result = at::empty({left.size(0), right.size(1)}, left.options()).copy_(bias);
  multiply(Matrix::of(result), Matrix::of(as_matrices(left)), Matrix::of(as_matrices(right)), 1, 1);
  return result;
}

Tensor bmm(const Tensor& left, const Tensor& right) {
  if (needs_widening(left, right)) {
    return cpu_kernels::bmm(wide(left), wide(right)).to(at::kBFloat16);
  }
  // LibTorch has a loop for tiny matrices, which a call for each would not match.
  constexpr int64_t kFewestProducts = 4096;
  if (!can_multiply(left, right, 3) || left.size(0) != right.size(0) ||
      left.size(1) * left.size(2) * right.size(2) < kFewestProducts) {
    return at::cpu::bmm(left, right);
  }
  const Tensor lefts = as_matrices(left);
  const Tensor rights = as_matrices(right);
  Tensor result = at::empty({left.size(0), left.size(1), right.size(2)}, left.options());
  const auto multiply_range = [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      const auto one_of = [&](const Tensor& all) {
        return Matrix::of(all).moved(index * all.stride(0));
      };
      multiply(one_of(result), one_of(lefts), one_of(rights));
    }
  };
  // Threads get whole matrices while there is one for each, and share the rest.
  const int64_t even = left.size(0) - (left.size(0) % at::get_num_threads());
  at::parallel_for(0, even, 1, multiply_range);
  multiply_range(even, left.size(0));
  return result;
}

}  // namespace

void add_gemm(torch::Library& library) {
  library.impl("mm", TORCH_FN(mm));
  library.impl("addmm", TORCH_FN(addmm));
  library.impl("bmm", TORCH_FN(bmm));
}

}  // namespace trainer::cpu_kernels

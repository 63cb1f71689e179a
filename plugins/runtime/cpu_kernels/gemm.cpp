// The matrix products behind linear layers and matmul(), by our own or oneDNN's in place of
// LibTorch's BLAS.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/onednn.h"
#include "plugins/runtime/cpu_kernels/processor.h"
#include "plugins/runtime/cpu_kernels/product.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

using Product = void(const Matrix& result, const Matrix& left, const Matrix& right,
                     const float* bias);

void own_product(const Matrix& result, const Matrix& left, const Matrix& right, const float* bias) {
  multiply(result, left, right, {.bias = bias});
}

void onednn_product(const Matrix& result, const Matrix& left, const Matrix& right,
                    const float* bias) {
  if (bias != nullptr) {
    for_each_row(result.height, result.width,
                 [&](int64_t row) { std::copy_n(bias, result.width, result.row(row)); });
  }
  multiply_by_onednn(result, left, right, /*accumulates=*/bias != nullptr);
}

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

template <Product kProduct>
Tensor mm(const Tensor& left, const Tensor& right) {
  if (needs_widening(left, right)) {
    return mm<kProduct>(wide(left), wide(right)).to(at::kBFloat16);
  }
  if (!can_multiply(left, right, 2)) {
    return at::cpu::mm(left, right);
  }
  Tensor result = at::empty({left.size(0), right.size(1)}, left.options());
  kProduct(Matrix::of(result), Matrix::of(as_matrices(left)), Matrix::of(as_matrices(right)),
           nullptr);
  return result;
}

template <Product kProduct>
Tensor addmm(const Tensor& bias, const Tensor& left, const Tensor& right, const at::Scalar& beta,
             const at::Scalar& alpha) {
  if (needs_widening(bias, left, right)) {
    return addmm<kProduct>(wide(bias), wide(left), wide(right), beta, alpha).to(at::kBFloat16);
  }
  if (!can_multiply(left, right, 2) || !hold_floats(bias) || !beta.equal(1) || !alpha.equal(1) ||
      !at::is_expandable_to(bias.sizes(), {left.size(0), right.size(1)})) {
    return at::cpu::addmm(bias, left, right, beta, alpha);
  }
  if (bias.dim() != 1 || bias.size(0) != right.size(1)) {
    return mm<kProduct>(left, right).add_(bias);
  }
  Tensor result = at::empty({left.size(0), right.size(1)}, left.options());
  kProduct(Matrix::of(result), Matrix::of(as_matrices(left)), Matrix::of(as_matrices(right)),
           bias.contiguous().const_data_ptr<float>());
  return result;
}

template <Product kProduct>
Tensor bmm(const Tensor& left, const Tensor& right) {
  if (needs_widening(left, right)) {
    return bmm<kProduct>(wide(left), wide(right)).to(at::kBFloat16);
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
      kProduct(one_of(result), one_of(lefts), one_of(rights), nullptr);
    }
  };
  // Threads get whole matrices while there is one for each, and share the rest.
  const int64_t even = left.size(0) - (left.size(0) % at::get_num_threads());
  at::parallel_for(0, even, 1, multiply_range);
  multiply_range(even, left.size(0));
  return result;
}

Tensor& accumulate_product(Tensor& sums, const Tensor& left, const Tensor& right,
                           const at::Scalar& beta, const at::Scalar& alpha) {
  if (!can_multiply(left, right, 2) || !hold_floats(sums) || !beta.equal(1) || !alpha.equal(1) ||
      sums.sizes() != at::IntArrayRef{left.size(0), right.size(1)} || !has_rows(sums) ||
      sums.is_alias_of(left) || sums.is_alias_of(right)) {
    return at::cpu::addmm_(sums, left, right, beta, alpha);
  }
  multiply(Matrix::of(sums), Matrix::of(as_matrices(left)), Matrix::of(as_matrices(right)),
           {.accumulates = true});
  return sums;
}

template <Product kProduct>
void add_products(torch::Library& library) {
  library.impl("mm", TORCH_FN(mm<kProduct>));
  library.impl("addmm", TORCH_FN(addmm<kProduct>));
  library.impl("bmm", TORCH_FN(bmm<kProduct>));
}

}  // namespace

void add_gemm(torch::Library& library) {
  add_products<own_product>(library);
  library.impl("addmm_", TORCH_FN(accumulate_product));
}

void add_gemm_by_onednn(torch::Library& library) {
  load_onednn();  // If it is missing, that shows before training.
  add_products<onednn_product>(library);
}

}  // namespace trainer::cpu_kernels

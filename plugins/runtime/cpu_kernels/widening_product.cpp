// Rows in fp32 times a frozen matrix in bf16, which is widened while it is packed.

#include <ATen/ATen.h>

#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/product.h"

namespace trainer::cpu_kernels {
namespace {

bool serves_widening_product(Arguments in) {
  const at::Tensor& left = in[0].toTensor();
  const at::Tensor& right = in[1].toTensor();
  return hold_floats(left) && hold(at::kBFloat16, right) && left.dim() > 0 && right.dim() == 2 &&
         left.size(-1) == right.size(0);
}

Tensors widening_product(Arguments in) {
  const at::Tensor& left = in[0].toTensor();
  const at::Tensor right = as_matrices(in[1].toTensor());
  std::vector<int64_t> shape = left.sizes().vec();
  shape.back() = right.size(1);
  const at::Tensor result = at::empty(shape, at::kFloat);
  multiply(Matrix::of(result.view({-1, right.size(1)})),
           Matrix::of(as_matrices(left.reshape({-1, right.size(0)}))),
           MatrixOf<at::BFloat16>::of(right));
  return {result};
}

}  // namespace

void add_widening_product(torch::Library& library) {
  FusedOperator{.schema = "widening_product(Tensor left, Tensor right) -> Tensor[]",
                .serves = serves_widening_product,
                .forward = widening_product}
      .add_to(library);
}

}  // namespace trainer::cpu_kernels

// silu(gate) * up, of which the backward pass keeps only the two arguments.

#include <ATen/ATen.h>

#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/matrix.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// The halves of one layer's output stay views.
Tensor all_rows(const Tensor& tensor) { return as_rows(tensor.reshape({-1, tensor.size(-1)})); }

/// LibTorch's result would have the layout of a permuted argument.
bool is_in_order(const Tensor& tensor) {
  return tensor.stride(-1) == 1 && std::ranges::is_sorted(tensor.strides(), std::greater());
}

bool serves_swiglu(Arguments in) {
  const Tensor& gate = in[0].toTensor();
  const Tensor& up = in[1].toTensor();
  return hold_reals(gate, up) && gate.dim() > 0 && gate.sizes() == up.sizes() &&
         is_in_order(gate) && is_in_order(up);
}

Tensors swiglu(Arguments in) {
  const Tensor gate = all_rows(in[0].toTensor());
  const Tensor up = all_rows(in[1].toTensor());
  const Tensor output = at::empty(in[0].toTensor().sizes(), gate.options());
  with_type(gate.scalar_type(), [&]<class Value>() {
    const auto gates = MatrixOf<Value>::of(gate);
    const auto ups = MatrixOf<Value>::of(up);
    for_each_row(gates.height, gates.width, [&](int64_t row) {
      vectorized([width = gates.width, x = gates.row(row), y = ups.row(row),
                  results = output.data_ptr<Value>() + (row * gates.width)] {
#pragma omp simd
        for (int64_t at = 0; at < width; ++at) {
          store(results[at], load(x[at]) / (1 + exp_of(-load(x[at]))) * load(y[at]));
        }
      });
    });
  });
  return {output};
}

Tensors swiglu_backward(Arguments in, at::TensorList /*kept*/, const Tensor& output_gradient) {
  const Tensor gate = all_rows(in[0].toTensor());
  const Tensor up = all_rows(in[1].toTensor());
  const Tensor gradient = output_gradient.contiguous();
  const Tensor gate_gradient = at::empty_like(gradient);
  const Tensor up_gradient = at::empty_like(gradient);
  with_type(gate.scalar_type(), [&]<class Value>() {
    const auto gates = MatrixOf<Value>::of(gate);
    const auto ups = MatrixOf<Value>::of(up);
    for_each_row(gates.height, gates.width, [&](int64_t row) {
      const int64_t first = row * gates.width;
      vectorized([width = gates.width, x = gates.row(row), y = ups.row(row),
                  gradients = gradient.const_data_ptr<Value>() + first,
                  to_gate = gate_gradient.data_ptr<Value>() + first,
                  to_up = up_gradient.data_ptr<Value>() + first] {
#pragma omp simd
        for (int64_t at = 0; at < width; ++at) {
          const float value = load(x[at]);
          const float share = sigmoid_of(value);
          const float passed = load(gradients[at]) * share;
          store(to_gate[at], passed * load(y[at]) * (1 + (value * (1 - share))));
          store(to_up[at], passed * value);
        }
      });
    });
  });
  return {gate_gradient, up_gradient};
}

Tensor plain_swiglu(Arguments in) { return at::silu(in[0].toTensor()) * in[1].toTensor(); }

}  // namespace

void add_swiglu(torch::Library& library) {
  FusedOperator{.schema = "swiglu(Tensor gate, Tensor up) -> Tensor[]",
                .serves = serves_swiglu,
                .forward = swiglu,
                .differentiable = 2,
                .backward = swiglu_backward,
                .reference = plain_swiglu}
      .add_to(library);
}

}  // namespace trainer::cpu_kernels

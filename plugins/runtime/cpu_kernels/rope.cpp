// RoPE as Llama has it, which turns the first half of each head against the second. The heads are
// [samples, heads, length, features], and the angles have all those features, or half of them.

#include <ATen/ATen.h>

#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

std::array<int64_t, 4> shape_of_angles(const Tensor& heads, const Tensor& angles) {
  return {heads.size(0), heads.size(1), heads.size(2), angles.size(3)};
}

bool serves_rope(Arguments in) {
  const Tensor& heads = in[0].toTensor();
  const Tensor& cosine = in[1].toTensor();
  const Tensor& sine = in[2].toTensor();
  return hold_reals(heads) && hold_floats(cosine, sine) && heads.dim() == 4 && cosine.dim() == 4 &&
         heads.stride(3) == 1 && heads.size(3) == 2 * in[3].toInt() &&
         cosine.sizes() == sine.sizes() &&
         (cosine.size(3) == heads.size(3) ||
          (cosine.size(3) == in[3].toInt() && !in[4].toBool())) &&
         at::is_expandable_to(cosine.sizes(), shape_of_angles(heads, cosine));
}

/// Finds the features of one head at one position.
template <class Value>
struct HeadRows {
  explicit HeadRows(const Tensor& tensor)
      : data(tensor.data_ptr<Value>()), strides(tensor.strides()) {}
  Value* at(int64_t sample, int64_t head, int64_t position) const {
    return data + (sample * strides[0]) + (head * strides[1]) + (position * strides[2]);
  }

  Value* data;
  at::IntArrayRef strides;
};

/// The backward pass is the transposed rotation.
template <class To, class From>
void turn(const Tensor& output, const Tensor& input, const Tensor& cosine, const Tensor& sine,
          bool is_backward) {
  const int64_t half = input.size(3) / 2;
  const int64_t second = cosine.size(3) - half;
  const int64_t heads = input.size(1);
  const int64_t length = input.size(2);
  const float sign = is_backward ? -1 : 1;
  const int64_t first_sine = is_backward ? second : 0;
  for_each_row(input.size(0) * length, heads * 2 * half, [&](int64_t row) {
    vectorized([=, to = HeadRows<To>(output), from = HeadRows<From>(input),
                cosines = HeadRows<float>(cosine), sines = HeadRows<float>(sine),
                sample = row / length, position = row % length] {
      for (int64_t head = 0; head < heads; ++head) {
        To* results = to.at(sample, head, position);
        const From* values = from.at(sample, head, position);
        const float* cos = cosines.at(sample, head, position);
        const float* sin = sines.at(sample, head, position);
#pragma omp simd
        for (int64_t at = 0; at < half; ++at) {
          const float x = load(values[at]);
          const float y = load(values[half + at]);
          store(results[at], (x * cos[at]) - (sign * y * sin[first_sine + at]));
          store(results[half + at],
                (y * cos[second + at]) + (sign * x * sin[second - first_sine + at]));
        }
      }
    });
  });
}

Tensor turned(const Tensor& input, Arguments in, at::ScalarType type, bool is_backward) {
  const Tensor& heads = in[0].toTensor();
  const auto expanded = [&](const Tensor& angles) {
    return angles.contiguous().expand(shape_of_angles(heads, angles));
  };
  // In the input's layout, as a product with it would be.
  Tensor output = at::empty_like(input, type);
  output = output.stride(3) == 1 ? output : at::empty(heads.sizes(), type);
  with_type(type, [&]<class To>() {
    with_type(input.scalar_type(), [&]<class From>() {
      turn<To, From>(output, input.stride(3) == 1 ? input : input.contiguous(),
                     expanded(in[1].toTensor()), expanded(in[2].toTensor()), is_backward);
    });
  });
  return output;
}

at::ScalarType type_of_result(Arguments in) {
  return in[4].toBool() ? at::kFloat : in[0].toTensor().scalar_type();
}

Tensors rope(Arguments in) {
  return {turned(in[0].toTensor(), in, type_of_result(in), /*is_backward=*/false)};
}

Tensors rope_backward(Arguments in, at::TensorList /*kept*/, const Tensor& gradient) {
  return {turned(gradient, in, in[0].toTensor().scalar_type(), /*is_backward=*/true)};
}

Tensor plain_rope(Arguments in) {
  const Tensor& heads = in[0].toTensor();
  const auto whole = [&](const Tensor& angles) {
    return angles.repeat({1, 1, 1, heads.size(3) / angles.size(3)});
  };
  const Tensors halves = heads.chunk(2, 3);
  return (heads * whole(in[1].toTensor()) +
          at::cat({-halves[1], halves[0]}, 3) * whole(in[2].toTensor()))
      .to(type_of_result(in));
}

}  // namespace

void add_rope(torch::Library& library) {
  // With `as_transformers`, the angles have all features, and the result is in fp32 as they are.
  FusedOperator{
      .schema =
          "rope(Tensor heads, Tensor cos, Tensor sin, int half, bool as_transformers) -> Tensor[]",
      .serves = serves_rope,
      .forward = rope,
      .differentiable = 1,
      .backward = rope_backward,
      .reference = plain_rope,
      .is_linear = true}
      .add_to(library);
}

}  // namespace trainer::cpu_kernels

// RMSNorm over the last dimension, which LibTorch computes on a CPU from six operators.

#include <ATen/ATen.h>
#include <ATen/ops/rms_norm_compositeimplicitautograd_dispatch.h>

#include "plugins/common/fused.h"
#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// Autocast leaves a model's residual stream, and so its norms, in fp32.
bool serves_rms_norm(Arguments in) {
  const Tensor& input = in[0].toTensor();
  const Tensor& weight = in[1].toTensor();
  return hold_floats(input, weight) && input.dim() > 0 && input.is_contiguous() &&
         weight.is_contiguous() && weight.sizes() == at::IntArrayRef{input.size(-1)};
}

Tensors normalize_rows(Arguments in) {
  const Tensor& input = in[0].toTensor();
  const int64_t width = input.size(-1);
  const Tensor output = at::empty_like(input);
  const Tensor inverses = at::empty({input.numel() / width}, at::kFloat);
  for_each_row(inverses.numel(), width, [&](int64_t row) {
    inverses.data_ptr<float>()[row] =
        vectorized([width, values = input.const_data_ptr<float>() + (row * width),
                    results = output.data_ptr<float>() + (row * width),
                    weights = in[1].toTensor().const_data_ptr<float>(),
                    epsilon = static_cast<float>(in[2].toDouble())] {
          const float squares = sum_of(width, [=](int64_t at) { return values[at] * values[at]; });
          const float inverse = 1 / std::sqrt((squares / static_cast<float>(width)) + epsilon);
#pragma omp simd
          for (int64_t at = 0; at < width; ++at) {
            results[at] = values[at] * inverse * weights[at];
          }
          return inverse;
        });
  });
  return {output, inverses};
}

Tensors normalize_rows_backward(Arguments in, at::TensorList kept, const Tensor& output_gradient) {
  constexpr int64_t kRowsInSum = 64;
  const Tensor& input = in[0].toTensor();
  const Tensor gradient = output_gradient.contiguous();
  const int64_t width = input.size(-1);
  const int64_t rows = kept[0].numel();
  const Tensor result = at::empty_like(input);
  const Tensor weight_sums = at::zeros({at::divup(rows, kRowsInSum), width}, at::kFloat);
  for_each_row(weight_sums.size(0), kRowsInSum * width, [&](int64_t block) {
    for (int64_t row = block * kRowsInSum; row < std::min(rows, (block + 1) * kRowsInSum); ++row) {
      vectorized([width, values = input.const_data_ptr<float>() + (row * width),
                  gradients = gradient.const_data_ptr<float>() + (row * width),
                  results = result.data_ptr<float>() + (row * width),
                  sums = weight_sums.data_ptr<float>() + (block * width),
                  weights = in[1].toTensor().const_data_ptr<float>(),
                  inverse = kept[0].const_data_ptr<float>()[row]] {
        const float along =
            sum_of(width, [=](int64_t at) { return gradients[at] * weights[at] * values[at]; }) *
            inverse / static_cast<float>(width);
#pragma omp simd
        for (int64_t at = 0; at < width; ++at) {
          const float normalized = values[at] * inverse;
          results[at] = ((gradients[at] * weights[at]) - (normalized * along)) * inverse;
          sums[at] += gradients[at] * normalized;
        }
      });
    }
  });
  return {result, weight_sums.sum(0)};
}

Tensor plain_rms_norm(Arguments in) {
  const Tensor& input = in[0].toTensor();
  return input * (input.square().mean(-1, /*keepdim=*/true) + in[2].toDouble()).rsqrt() *
         in[1].toTensor();
}

Tensor any_rms_norm(const Tensor& input, c10::SymIntArrayRef shape, const MaybeTensor& weight,
                    std::optional<double> epsilon) {
  const Tensor result =
      is_given(weight) && shape == weight.value().sym_sizes()
          ? common::fused(
                "trainer::rms_norm",
                {input, weight.value(), epsilon.value_or(std::numeric_limits<float>::epsilon())})
          : Tensor();
  return result.defined()
             ? result
             : at::compositeimplicitautograd::rms_norm_symint(input, shape, weight, epsilon);
}

}  // namespace

void add_rms_norm(torch::Library& library, torch::Library& composites) {
  FusedOperator{.schema = "rms_norm(Tensor input, Tensor weight, float eps) -> Tensor[]",
                .serves = serves_rms_norm,
                .forward = normalize_rows,
                .differentiable = 2,
                .backward = normalize_rows_backward,
                .reference = plain_rms_norm}
      .add_to(library);
  composites.impl("rms_norm", TORCH_FN(any_rms_norm));
}

}  // namespace trainer::cpu_kernels

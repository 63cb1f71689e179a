// BatchNorm in training, on channels-last images.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>

#include "plugins/runtime/cpu_kernels/channel_sums.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;
using Results = std::tuple<Tensor, Tensor, Tensor>;

/// Images like `input`, with `value(index, place in the line)` at each index.
template <class Value, class Function>
Tensor map_lines(const Tensor& input, const Function& value) {
  const Lines lines(input);
  Tensor output = at::empty_like(input);
  at::parallel_for(0, at::divup(lines.size, lines.length), Lines::kInBlock,
                   [&](int64_t first, int64_t end) {
                     vectorized([=, outputs = output.data_ptr<Value>()] {
                       for (int64_t index = first * lines.length; index < end * lines.length;
                            index += lines.length) {
                         const int64_t count = std::min(lines.length, lines.size - index);
#pragma omp simd
                         for (int64_t place = 0; place < count; ++place) {
                           store(outputs[index + place], value(index + place, place));
                         }
                       }
                     });
                   });
  return output;
}

bool serves_batch_norm(const Tensor& input, bool training,
                       std::initializer_list<MaybeTensor> by_channel) {
  // Below this, the work for each channel costs more than the passes save.
  constexpr int64_t kFewestValues = 1 << 16;
  return training && hold_reals(input) && input.dim() == 4 && input.numel() >= kFewestValues &&
         input.is_contiguous(kChannelsLast) && fit_channels(input, by_channel);
}

/// LibTorch's kernel gives its statistics in bf16 unless it has another tensor in fp32.
bool has_float_statistics(const Tensor& input, const MaybeTensor& weight,
                          const MaybeTensor& running_mean) {
  return hold_floats(input) || is_given(weight) || is_given(running_mean);
}

Results batch_norm(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                   const MaybeTensor& running_mean, const MaybeTensor& running_variance,
                   bool training, double momentum, double epsilon) {
  if (!serves_batch_norm(input, training, {weight, bias, running_mean, running_variance}) ||
      !has_float_statistics(input, weight, running_mean)) {
    return at::cpu::native_batch_norm(input, weight, bias, running_mean, running_variance, training,
                                      momentum, epsilon);
  }
  const Normalizer norm(input, weight, bias, running_mean, running_variance, momentum, epsilon);
  const Tensor output = with_type(input.scalar_type(), [&]<class Value>() {
    return map_lines<Value>(input, [inputs = input.const_data_ptr<Value>(),
                                    centre = norm.centre.data(), scale = norm.scale.data(),
                                    shift = norm.shift.data()](int64_t index, int64_t place) {
      return ((load(inputs[index]) - centre[place]) * scale[place]) + shift[place];
    });
  });
  return {output, norm.mean, norm.inverse_deviation};
}

Results batch_norm_backward(const Tensor& output_gradient, const Tensor& input,
                            const MaybeTensor& weight, const MaybeTensor& running_mean,
                            const MaybeTensor& running_variance, const MaybeTensor& mean,
                            const MaybeTensor& inverse_deviation, bool training, double epsilon,
                            std::array<bool, 3> wanted) {
  if (!serves_batch_norm(input, training, {weight, mean, inverse_deviation}) || !is_given(mean) ||
      !is_given(inverse_deviation) || !hold_reals(output_gradient, input) ||
      output_gradient.sizes() != input.sizes()) {
    return at::cpu::native_batch_norm_backward(output_gradient, input, weight, running_mean,
                                               running_variance, mean, inverse_deviation, training,
                                               epsilon, wanted);
  }
  const Lines lines(input);
  const Tensor gradient = output_gradient.contiguous(kChannelsLast);
  const std::vector<float> centres = lines.repeated(mean.value().const_data_ptr<float>());
  return with_type(input.scalar_type(), [&]<class Value>() -> Results {
    const auto* inputs = input.const_data_ptr<Value>();
    const auto* gradients = gradient.const_data_ptr<Value>();
    const float* centre = centres.data();
    const NormalizerBackward norm(
        input, lines.block_sums([=](int64_t index, int64_t place, int64_t /*first*/) {
          const float own = load(gradients[index]);
          return Lines::Pair{.first = own, .second = own * (load(inputs[index]) - centre[place])};
        }),
        weight, inverse_deviation.value());
    const auto input_gradient = [=, slope = norm.slope.data(), scale = norm.scale.data(),
                                 shift = norm.shift.data()](int64_t index, int64_t place) {
      return ((load(inputs[index]) - centre[place]) * slope[place]) +
             (load(gradients[index]) * scale[place]) + shift[place];
    };
    return {wanted[0] ? map_lines<Value>(input, input_gradient) : Tensor(),
            wanted[1] ? norm.weight_gradient : Tensor(), wanted[2] ? norm.bias_gradient : Tensor()};
  });
}

}  // namespace

void add_batch_norm(torch::Library& library) {
  library.impl("native_batch_norm", TORCH_FN(batch_norm));
  library.impl("native_batch_norm_backward", TORCH_FN(batch_norm_backward));
}

}  // namespace trainer::cpu_kernels

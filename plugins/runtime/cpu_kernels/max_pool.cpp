// The usual max-pooling, over 2 x 2 windows that do not overlap, on channels-last images.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>

#include "plugins/runtime/cpu_kernels/bands.h"
#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {
namespace {

using at::IntArrayRef;
using at::Tensor;

template <class Value>
void pool_band(Band band, const Value* input, Value* output, int64_t* indices) {
  vectorized([=] {
    const int64_t channels = band.channels;
    for (int32_t column = 0; column < band.width; column += 2) {
      const Value* window = input + (column * channels);
      const int64_t place = column / 2 * channels;
#pragma omp simd
      for (int64_t channel = 0; channel < channels; ++channel) {
        float best = load(window[channel]);
        int32_t winner = 0;
        const auto consider = [&](int32_t pixel) {
          const float value = load(window[(pixel * channels) + channel]);
          winner = wins_over(value, best) ? pixel : winner;
          best = wins_over(value, best) ? value : best;
        };
        consider(1);
        consider(band.width);
        consider(band.width + 1);
        store(output[place + channel], best);
        indices[place + channel] = band.first_pixel + column + winner;
      }
    }
  });
}

/// Each value is written once, where LibTorch fills all with zeros first.
template <class Value>
void unpool_band(Band band, const Value* gradient, const int64_t* indices, Value* result) {
  vectorized([=] {
    const int64_t channels = band.channels;
    for (int32_t column = 0; column < band.width; column += 2) {
      Value* window = result + (column * channels);
      const int64_t place = column / 2 * channels;
#pragma omp simd
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto winner =
            static_cast<int32_t>(indices[place + channel] - band.first_pixel - column);
        const float value = load(gradient[place + channel]);
        const auto give = [&](int32_t pixel) {
          store(window[(pixel * channels) + channel], pixel == winner ? value : 0);
        };
        give(0);
        give(1);
        give(band.width);
        give(band.width + 1);
      }
    }
  });
}

bool serves_max_pool(const Tensor& input, IntArrayRef kernel, IntArrayRef stride,
                     IntArrayRef padding, IntArrayRef dilation) {
  const auto all_are = [](IntArrayRef sizes, int64_t size) {
    return sizes == IntArrayRef{size} || sizes == IntArrayRef{size, size};
  };
  return has_bands(input) && all_are(kernel, 2) && (stride.empty() || all_are(stride, 2)) &&
         all_are(padding, 0) && all_are(dilation, 1);
}

std::tuple<Tensor, Tensor> max_pool(const Tensor& input, IntArrayRef kernel, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation, bool ceil) {
  if (!serves_max_pool(input, kernel, stride, padding, dilation)) {
    return at::cpu::max_pool2d_with_indices(input, kernel, stride, padding, dilation, ceil);
  }
  const Tensor output = at::empty(pooled_shape(input), input.options(), kChannelsLast);
  const Tensor indices = at::empty(pooled_shape(input), at::kLong, kChannelsLast);
  for_each_band(input, [&]<class Value>(Band band, int64_t offset) {
    pool_band(band, input.const_data_ptr<Value>() + (4 * offset), output.data_ptr<Value>() + offset,
              indices.data_ptr<int64_t>() + offset);
  });
  return {output, indices};
}

Tensor max_pool_backward(const Tensor& output_gradient, const Tensor& input, IntArrayRef kernel,
                         IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool ceil,
                         const Tensor& indices) {
  if (!serves_max_pool(input, kernel, stride, padding, dilation) ||
      !hold_reals(output_gradient, input) || !output_gradient.sizes().equals(pooled_shape(input)) ||
      indices.sizes() != output_gradient.sizes() || !indices.is_contiguous(kChannelsLast)) {
    return at::cpu::max_pool2d_with_indices_backward(output_gradient, input, kernel, stride,
                                                     padding, dilation, ceil, indices);
  }
  const Tensor gradient = output_gradient.contiguous(kChannelsLast);
  Tensor result = at::empty_like(input);
  for_each_band(input, [&]<class Value>(Band band, int64_t offset) {
    unpool_band(band, gradient.const_data_ptr<Value>() + offset,
                indices.const_data_ptr<int64_t>() + offset,
                result.data_ptr<Value>() + (4 * offset));
  });
  return result;
}

}  // namespace

void add_max_pool(torch::Library& library) {
  library.impl("max_pool2d_with_indices", TORCH_FN(max_pool));
  library.impl("max_pool2d_with_indices_backward", TORCH_FN(max_pool_backward));
}

}  // namespace trainer::cpu_kernels

// The usual max-pooling, over 2 x 2 windows that do not overlap, on channels-last images.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::IntArrayRef;
using at::Tensor;

constexpr auto kLayout = at::MemoryFormat::ChannelsLast;

/// Two rows of an image, which give one of the result.
struct Band {
  int64_t width;
  int64_t channels;
  /// The index of its first pixel, within the image.
  int32_t first_pixel;
};

/// As in LibTorch, the first of equal values wins, and the last NaN.
TRAINER_VECTORIZED void pool_band(Band band, const float* input, float* output, int64_t* indices) {
  const int64_t channels = band.channels;
  const auto width = static_cast<int32_t>(band.width);
  for (int32_t column = 0; column < width; column += 2) {
    const float* window = input + (column * channels);
    const int64_t place = column / 2 * channels;
#pragma omp simd
    for (int64_t channel = 0; channel < channels; ++channel) {
      float best = window[channel];
      int32_t winner = 0;
      const auto consider = [&](int32_t pixel) {
        const float value = window[(pixel * channels) + channel];
        const bool wins = value > best || std::isnan(value);
        best = wins ? value : best;
        winner = wins ? pixel : winner;
      };
      consider(1);
      consider(width);
      consider(width + 1);
      output[place + channel] = best;
      indices[place + channel] = band.first_pixel + column + winner;
    }
  }
}

/// Each value is written once, where LibTorch fills all with zeros first.
TRAINER_VECTORIZED void unpool_band(Band band, const float* gradient, const int64_t* indices,
                                    float* result) {
  const int64_t channels = band.channels;
  const auto width = static_cast<int32_t>(band.width);
  for (int32_t column = 0; column < width; column += 2) {
    float* window = result + (column * channels);
    const int64_t place = column / 2 * channels;
#pragma omp simd
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto winner =
          static_cast<int32_t>(indices[place + channel] - band.first_pixel - column);
      const float value = gradient[place + channel];
      const auto give = [&](int32_t pixel) {
        window[(pixel * channels) + channel] = pixel == winner ? value : 0;
      };
      give(0);
      give(1);
      give(width);
      give(width + 1);
    }
  }
}

bool serves_max_pool(const Tensor& input, IntArrayRef kernel, IntArrayRef stride,
                     IntArrayRef padding, IntArrayRef dilation) {
  const auto all_are = [](IntArrayRef sizes, int64_t size) {
    return sizes == IntArrayRef{size} || sizes == IntArrayRef{size, size};
  };
  return hold_floats(input) && input.dim() == 4 && input.size(1) > 1 &&
         input.is_contiguous(kLayout) && input.size(2) % 2 == 0 && input.size(3) % 2 == 0 &&
         input.size(2) * input.size(3) <= INT32_MAX && all_are(kernel, 2) &&
         (stride.empty() || all_are(stride, 2)) && all_are(padding, 0) && all_are(dilation, 1);
}

std::array<int64_t, 4> pooled_shape(const Tensor& input) {
  return {input.size(0), input.size(1), input.size(2) / 2, input.size(3) / 2};
}

/// Calls `work(band, offset)`, with the offset of the band's result. Its input's is four times
/// that.
template <class Work>
void for_each_band(const Tensor& input, const Work& work) {
  const auto [samples, channels, height, width] = pooled_shape(input);
  const Band shape{.width = 2 * width, .channels = channels, .first_pixel = 0};
  const int64_t size = width * channels;
  at::parallel_for(0, samples * height, 1 + (kGrain / size),
                   [&, bands = height](int64_t first, int64_t end) {
                     Band band = shape;
                     for (int64_t number = first; number < end; ++number) {
                       band.first_pixel = static_cast<int32_t>(number % bands * 2 * band.width);
                       work(band, number * size);
                     }
                   });
}

std::tuple<Tensor, Tensor> max_pool(const Tensor& input, IntArrayRef kernel, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation, bool ceil) {
  if (!serves_max_pool(input, kernel, stride, padding, dilation)) {
    return at::cpu::max_pool2d_with_indices(input, kernel, stride, padding, dilation, ceil);
  }
  const Tensor output = at::empty(pooled_shape(input), at::kFloat, kLayout);
  const Tensor indices = at::empty(pooled_shape(input), at::kLong, kLayout);
  for_each_band(input, [&](Band band, int64_t offset) {
    pool_band(band, input.const_data_ptr<float>() + (4 * offset), output.data_ptr<float>() + offset,
              indices.data_ptr<int64_t>() + offset);
  });
  return {output, indices};
}

Tensor max_pool_backward(const Tensor& output_gradient, const Tensor& input, IntArrayRef kernel,
                         IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool ceil,
                         const Tensor& indices) {
  if (!serves_max_pool(input, kernel, stride, padding, dilation) || !hold_floats(output_gradient) ||
      !output_gradient.sizes().equals(pooled_shape(input)) ||
      indices.sizes() != output_gradient.sizes() || !indices.is_contiguous(kLayout)) {
    return at::cpu::max_pool2d_with_indices_backward(output_gradient, input, kernel, stride,
                                                     padding, dilation, ceil, indices);
  }
  const Tensor gradient = output_gradient.contiguous(kLayout);
  Tensor result = at::empty_like(input);
  for_each_band(input, [&](Band band, int64_t offset) {
    unpool_band(band, gradient.const_data_ptr<float>() + offset,
                indices.const_data_ptr<int64_t>() + offset,
                result.data_ptr<float>() + (4 * offset));
  });
  return result;
}

}  // namespace

void add_max_pool(torch::Library& library) {
  library.impl("max_pool2d_with_indices", TORCH_FN(max_pool));
  library.impl("max_pool2d_with_indices_backward", TORCH_FN(max_pool_backward));
}

}  // namespace trainer::cpu_kernels

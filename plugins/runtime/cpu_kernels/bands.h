#pragma once

// Channels-last images as pairs of rows, each of which gives one row of a 2 x 2 pooling.

#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {

struct Band {
  std::int32_t width;
  std::int64_t channels;
  /// The index of its first pixel, within the image.
  std::int32_t first_pixel;
};

/// As in LibTorch, the first of equal values wins, and the last NaN.
[[gnu::always_inline]] inline bool wins_over(float later, float earlier) {
  return later > earlier || std::isnan(later);
}

inline bool has_bands(const at::Tensor& images) {
  return hold_reals(images) && images.dim() == 4 && images.size(1) > 1 &&
         images.is_contiguous(kChannelsLast) && images.size(2) % 2 == 0 &&
         images.size(3) % 2 == 0 && images.size(2) * images.size(3) <= INT32_MAX;
}

inline std::array<std::int64_t, 4> pooled_shape(const at::Tensor& images) {
  return {images.size(0), images.size(1), images.size(2) / 2, images.size(3) / 2};
}

/// Calls `work<Value>(band, offset)`, with the offset of the band's result. That of its input is
/// four times as large.
template <class Work>
void for_each_band(const at::Tensor& images, const Work& work) {
  const std::int64_t bands = images.size(2) / 2;
  const std::int64_t size = images.size(3) / 2 * images.size(1);
  at::parallel_for(0, images.size(0) * bands, 1 + (kGrain / size), [&](int64_t first, int64_t end) {
    Band band{.width = static_cast<int32_t>(images.size(3)),
              .channels = images.size(1),
              .first_pixel = 0};
    with_type(images.scalar_type(), [&]<class Value>() {
      for (int64_t number = first; number < end; ++number) {
        band.first_pixel = static_cast<int32_t>(number % bands * 2 * band.width);
        work.template operator()<Value>(band, number * size);
      }
    });
  });
}

}  // namespace trainer::cpu_kernels

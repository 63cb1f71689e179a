// A tile of 2 x 2 outputs sees 4 x 4 inputs. Those and the filter are each transformed into 16
// points, and every point is then a matrix product of its own, of tiles by channels.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <cstring>
#include <span>

#include "plugins/runtime/cpu_kernels/convolution.h"
#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/product.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

constexpr int64_t kPoints = 16;

/// The transforms along one axis. Each of the last two is the transpose of one before it.
struct OfInput {
  static constexpr std::size_t kFrom = 4;
  static constexpr std::size_t kTo = 4;
  template <class T>
  [[gnu::always_inline]] static void apply(T* y, const T* x, std::size_t n) {
    y[0] = x[0] - x[2];
    y[n] = x[1] + x[2];
    y[2 * n] = x[2] - x[1];
    y[3 * n] = x[1] - x[3];
  }
};
struct OfFilter {
  static constexpr std::size_t kFrom = 3;
  static constexpr std::size_t kTo = 4;
  template <class T>
  [[gnu::always_inline]] static void apply(T* y, const T* x, std::size_t n) {
    y[0] = x[0];
    y[n] = 0.5F * (x[0] + x[2] + x[1]);
    y[2 * n] = 0.5F * (x[0] + x[2] - x[1]);
    y[3 * n] = x[2];
  }
};
struct ToOutput {
  static constexpr std::size_t kFrom = 4;
  static constexpr std::size_t kTo = 2;
  template <class T>
  [[gnu::always_inline]] static void apply(T* y, const T* x, std::size_t n) {
    y[0] = x[0] + x[1] + x[2];
    y[n] = x[1] - x[2] - x[3];
  }
};
struct OfOutputGradient {
  static constexpr std::size_t kFrom = 2;
  static constexpr std::size_t kTo = 4;
  template <class T>
  [[gnu::always_inline]] static void apply(T* y, const T* x, std::size_t n) {
    y[0] = x[0];
    y[n] = x[0] + x[1];
    y[2 * n] = x[0] - x[1];
    y[3 * n] = -x[1];
  }
};
struct ToFilterGradient {
  static constexpr std::size_t kFrom = 4;
  static constexpr std::size_t kTo = 3;
  template <class T>
  [[gnu::always_inline]] static void apply(T* y, const T* x, std::size_t n) {
    y[0] = x[0] + (0.5F * (x[1] + x[2]));
    y[n] = 0.5F * (x[1] - x[2]);
    y[2 * n] = x[3] + (0.5F * (x[1] + x[2]));
  }
};

/// Where the channels of each pixel or point of a square are, row by row.
using Square = std::array<float*, kPoints>;

/// Both axes, for kCount channels from `first` on. Each axis also transposes.
template <class Axis, int kCount>
[[gnu::always_inline]] inline void transform_at(const Square& to, const Square& from,
                                                int64_t first) {
  using T [[gnu::vector_size(kCount * sizeof(float))]] = float;
  static_assert(sizeof(T) == kCount * sizeof(float));
  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument loses the vector attribute in GCC.
  T given[Axis::kFrom * Axis::kFrom];
  T halfway[Axis::kTo * Axis::kFrom];
  T result[Axis::kTo * Axis::kTo];
  // NOLINTEND(modernize-avoid-c-arrays)
#pragma GCC unroll 16
  for (std::size_t at = 0; at < Axis::kFrom * Axis::kFrom; ++at) {
    std::memcpy(&given[at], from[at] + first, sizeof(T));
  }
#pragma GCC unroll 4
  for (std::size_t row = 0; row < Axis::kFrom; ++row) {
    Axis::apply(halfway + row, given + (row * Axis::kFrom), Axis::kFrom);
  }
#pragma GCC unroll 4
  for (std::size_t row = 0; row < Axis::kTo; ++row) {
    Axis::apply(result + row, halfway + (row * Axis::kFrom), Axis::kTo);
  }
#pragma GCC unroll 16
  for (std::size_t at = 0; at < Axis::kTo * Axis::kTo; ++at) {
    std::memcpy(to[at] + first, &result[at], sizeof(T));
  }
}

template <class Axis>
void transform(const Square& to, const Square& from, int64_t channels) {
  vectorized([&to, &from, channels]<int kWidth>() {
    int64_t first = 0;
    for (; first + kWidth <= channels; first += kWidth) {
      transform_at<Axis, kWidth>(to, from, first);
    }
    for (; first < channels; ++first) {
      transform_at<Axis, 1>(to, from, first);
    }
  });
}

/// A matrix for each point.
class Points {
 public:
  Points(int64_t height, int64_t width)
      // An odd number of rows keeps the points out of each other's sets of the cache.
      : step_(height + 1 - (height % 2)),
        memory_(scratch_matrix(kPoints * step_, width)),
        all_(Matrix::of(memory_)) {}

  Matrix at(int64_t point, int64_t height) const { return all_.rows(point * step_, height); }
  Square row(int64_t index) const {
    Square square;
    for (int64_t point = 0; float*& place : square) {
      place = all_.row((point++ * step_) + index);
    }
    return square;
  }

 private:
  int64_t step_;
  Tensor memory_;
  Matrix all_;
};

/// One thread's view of images as tiles, which are numbered through all samples.
class Tiles {
 public:
  explicit Tiles(const Tensor& images)
      : data_(images.data_ptr<float>()),
        channels_(images.size(1)),
        height_(images.size(2)),
        width_(images.size(3)),
        outside_(static_cast<std::size_t>(channels_)) {}

  static int64_t count_in(const Tensor& images) {
    return images.size(0) * at::divup(images.size(2), 2) * at::divup(images.size(3), 2);
  }

  /// A tile's pixels, and kMargin more on each side. Those outside the image share one of zeros,
  /// which also takes what is written to them.
  template <int64_t kMargin>
  Square pixels(int64_t tile) {
    const int64_t line = tile / at::divup(width_, 2);
    const int64_t top = 2 * (line % at::divup(height_, 2));
    const int64_t left = 2 * (tile % at::divup(width_, 2));
    float* image = data_ + (line / at::divup(height_, 2) * height_ * width_ * channels_);
    Square square;
    auto* place = square.data();
    for (int64_t y = top - kMargin; y < top + 2 + kMargin; ++y) {
      for (int64_t x = left - kMargin; x < left + 2 + kMargin; ++x) {
        const bool is_inside = y >= 0 && y < height_ && x >= 0 && x < width_;
        *place++ = is_inside ? image + (((y * width_) + x) * channels_) : outside_.data();
      }
    }
    return square;
  }

  template <class Axis>
  void transform_to(const Points& points, int64_t first, int64_t count) {
    for (int64_t tile = 0; tile < count; ++tile) {
      transform<Axis>(points.row(tile), pixels<(Axis::kFrom / 2) - 1>(first + tile), channels_);
    }
  }

 private:
  float* data_;
  int64_t channels_;
  int64_t height_;
  int64_t width_;
  std::vector<float> outside_;
};

/// Few tiles stay in the second-level cache. But wide layers' weights do not, and need more tiles
/// to repay reading them.
int64_t tiles_at_a_time(int64_t inputs, int64_t outputs) {
  return (inputs * outputs <= int64_t{64} * 64 ? 8 : 24) * kTileRows;
}

/// The 3 x 3 taps of one filter of channels-last weights.
Square taps_of(const Tensor& weight, int64_t output) {
  Square taps{};
  for (int64_t tap = 0; tap < 9; ++tap) {
    taps.begin()[tap] = weight.data_ptr<float>() + (((output * 9) + tap) * weight.size(1));
  }
  return taps;
}

/// The input's gradient is a convolution too, with filters that are mirrored and transposed.
Tensor convolve_tiles(const Tensor& input, const Tensor& given_weight, const Tensor& bias,
                      bool is_backward) {
  const Tensor weight = given_weight.contiguous(kChannelsLast);
  const int64_t inputs = input.size(1);
  const int64_t outputs = weight.size(is_backward ? 1 : 0);
  const Points filters(weight.size(0), weight.size(1));
  at::parallel_for(0, weight.size(0), 1 + (kGrain / kPoints / weight.size(1)),
                   [&](int64_t first, int64_t end) {
                     for (int64_t row = first; row < end; ++row) {
                       Square taps = taps_of(weight, row);
                       std::reverse(taps.begin(), taps.begin() + (is_backward ? 9 : 0));
                       transform<OfFilter>(filters.row(row), taps, weight.size(1));
                     }
                   });
  const Tensor packed = at::empty({kPoints, Panels::size_for(inputs, outputs)}, at::kFloat);
  std::array<Panels, kPoints> panels;
  at::parallel_for(0, kPoints, 1, [&](int64_t first, int64_t end) {
    for (int64_t point = first; point < end; ++point) {
      const Matrix own = filters.at(point, weight.size(0));
      panels.begin()[point] = Panels::pack(is_backward ? own : own.t(),
                                           packed.data_ptr<float>() + (point * packed.size(1)));
    }
  });

  Tensor output =
      at::empty({input.size(0), outputs, input.size(2), input.size(3)}, at::kFloat, kChannelsLast);
  const int64_t block = tiles_at_a_time(inputs, outputs);
  at::parallel_for(0, Tiles::count_in(input), kTileRows, [&](int64_t first, int64_t end) {
    Tiles sources(input);
    Tiles targets(output);
    const Points given(block, inputs);
    const Points products(block, outputs);
    for (; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      sources.transform_to<OfInput>(given, first, count);
      for (int64_t point = 0; point < kPoints; ++point) {
        // The point in row 1 and column 1 is added to all four outputs.
        const bool takes_bias = bias.defined() && point == 5;
        multiply(products.at(point, count), given.at(point, count), panels.begin()[point],
                 {.bias = takes_bias ? bias.const_data_ptr<float>() : nullptr});
      }
      for (int64_t tile = 0; tile < count; ++tile) {
        transform<ToOutput>(targets.pixels<0>(first + tile), products.row(tile), outputs);
      }
    }
  });
  return output;
}

}  // namespace

Tensor convolve_winograd(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return convolve_tiles(input, weight, bias, /*is_backward=*/false);
}

Tensor input_gradient_of_winograd(const Tensor& weight, const Tensor& gradient) {
  return convolve_tiles(gradient, weight, {}, /*is_backward=*/true);
}

Tensor weight_gradient_of_winograd(const Tensor& input, const Tensor& gradient) {
  const int64_t inputs = input.size(1);
  const int64_t outputs = gradient.size(1);
  const int64_t tiles = Tiles::count_in(input);
  const int64_t block = tiles_at_a_time(inputs, outputs);
  const int64_t parts = std::min<int64_t>(at::get_num_threads(), tiles);
  std::vector<Points> sums;
  std::generate_n(std::back_inserter(sums), parts, [&] { return Points(outputs, inputs); });
  at::parallel_for(0, parts, 1, [&](int64_t first_part, int64_t end_part) {
    Tiles sources(input);
    Tiles slopes(gradient);
    const Points given(block, inputs);
    const Points gradients(block, outputs);
    for (int64_t part = first_part; part < end_part; ++part) {
      const int64_t start = tiles * part / parts;
      const int64_t end = tiles * (part + 1) / parts;
      for (int64_t first = start; first < end; first += block) {
        const int64_t count = std::min(block, end - first);
        sources.transform_to<OfInput>(given, first, count);
        slopes.transform_to<OfOutputGradient>(gradients, first, count);
        for (int64_t point = 0; point < kPoints; ++point) {
          multiply(sums.begin()[part].at(point, outputs), gradients.at(point, count).t(),
                   given.at(point, count), {.accumulates = first > start});
        }
      }
    }
  });
  Tensor result = at::empty({outputs, inputs, 3, 3}, at::kFloat, kChannelsLast);
  at::parallel_for(0, outputs, 1 + (kGrain / kPoints / inputs), [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      const Square total = sums.front().row(row);
      for (const Points& other : std::span(sums).subspan(1)) {
        for (std::size_t point = 0; const float* values : other.row(row)) {
          add_to(total[point++], values, inputs);
        }
      }
      transform<ToFilterGradient>(taps_of(result, row), total, inputs);
    }
  });
  return result;
}

}  // namespace trainer::cpu_kernels

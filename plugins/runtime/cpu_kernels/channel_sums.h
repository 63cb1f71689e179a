#pragma once

// BatchNorm's sums over the pixels of channels-last images, and the factors that follow from them.

#include <ATen/Parallel.h>

#include <vector>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {

/// Whether each tensor is absent, or has a float for each of the images' channels.
bool fit_channels(const at::Tensor& images, std::initializer_list<MaybeTensor> tensors);

/// The images' memory as lines of several pixels, so that few channels still fill the vectors.
struct Lines {
  /// Sums are in float over a block of lines, and in double over the blocks.
  static constexpr std::int64_t kInBlock = 128;

  explicit Lines(const at::Tensor& images);

  std::int64_t blocks() const { return at::divup(size, kInBlock * length); }

  /// A value for each place in a line, from one for each channel.
  std::vector<float> repeated(const float* by_channel) const;

  /// For each block, a line of the sums of each of the two results of `terms(index, place in the
  /// line, index of that place in the block's first line)`.
  template <class Terms>
  std::vector<float> block_sums(const Terms& terms) const {
    std::vector<float> all(static_cast<std::size_t>(blocks() * 2 * length));
    at::parallel_for(0, blocks(), 1, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t block = first; block < end; ++block) {
        vectorized([terms, sums = all.data() + (block * 2 * length), line = length,
                    start = block * kInBlock * length,
                    stop = std::min(size, (block + 1) * kInBlock * length)] {
          for (std::int64_t index = start; index < stop; index += line) {
            const std::int64_t count = std::min(line, stop - index);
#pragma omp simd
            for (std::int64_t place = 0; place < count; ++place) {
              const Pair pair = terms(index + place, place, start + place);
              sums[place] += pair.first;
              sums[line + place] += pair.second;
            }
          }
        });
      }
    });
    return all;
  }

  struct Pair {
    float first;
    float second;
  };

  std::int64_t size;
  std::int64_t channels;
  std::int64_t length;
};

/// output = (input - centre) * scale + shift, with a value of each for every place in a line.
struct Normalizer {
  /// Takes the batch's statistics, and updates the running ones.
  Normalizer(const at::Tensor& images, const MaybeTensor& weight, const MaybeTensor& bias,
             const MaybeTensor& running_mean, const MaybeTensor& running_variance, double momentum,
             double epsilon);

  at::Tensor mean;
  at::Tensor inverse_deviation;
  std::vector<float> centre;
  std::vector<float> scale;
  std::vector<float> shift;
};

/// The input's gradient is (input - centre) * slope + gradient * scale + shift, likewise.
struct NormalizerBackward {
  /// `block_sums` are those of the gradient, and of the gradient times (input - mean).
  NormalizerBackward(const at::Tensor& images, const std::vector<float>& block_sums,
                     const MaybeTensor& weight, const at::Tensor& inverse_deviation);

  at::Tensor weight_gradient;
  at::Tensor bias_gradient;
  std::vector<float> slope;
  std::vector<float> scale;
  std::vector<float> shift;
};

}  // namespace trainer::cpu_kernels

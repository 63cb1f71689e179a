#pragma once

#include <ATen/core/Tensor.h>
#include <soxr.h>

#include <memory>

namespace speech {

/// Resamples a signal that comes in pieces, to what `resample` makes of the whole.
class Resampler {
 public:
  Resampler(int64_t channels, int64_t from, int64_t to);

  /// From the next [channels, frames], on the CPU, to the frames that are ready.
  at::Tensor push(const at::Tensor& samples, bool is_last);

 private:
  int64_t from_;
  int64_t to_;
  int64_t taken_ = 0;
  int64_t given_ = 0;
  std::unique_ptr<soxr, void (*)(soxr_t)> state_{nullptr, soxr_delete};
};

/// Resamples each row of [channels, frames], on the CPU.
at::Tensor resample(const at::Tensor& samples, int64_t from, int64_t to);

}  // namespace speech

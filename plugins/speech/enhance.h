#pragma once

#include <trainer/predict.h>

#include <functional>

namespace speech {

struct Enhancer {
  int64_t rate;
  double segment_seconds;
  /// From one channel at `rate`, [T] on the CPU, to the same.
  std::function<at::Tensor(const at::Tensor&)> enhance;
};

/// Writes a WAV with the input's length, rate and channels. A long file goes in overlapping
/// segments, so memory does not depend on its length. A file that is not audio is passed over.
/// Returns AudioReader::flaw.
std::string enhance_file(trainer::Prediction& prediction, const Enhancer& enhancer);

}  // namespace speech

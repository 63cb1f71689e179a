#pragma once

#include <trainer/predict.h>
#include <trainer/stream.h>

#include <functional>
#include <optional>

namespace speech {

struct Enhancer {
  int64_t rate;
  double segment_seconds;
  /// From one channel at `rate`, [T] on the CPU, to the same.
  std::function<at::Tensor(const at::Tensor&)> enhance;
  /// If there is one, the file goes through it, and not through `enhance`.
  trainer::SignalStream* stream;
  /// How many samples the stream gets at a time. By default, it is a second's.
  std::optional<int64_t> chunk_samples;
};

struct EnhancedFile {
  double seconds = 0;
  /// AudioReader::flaw
  std::string flaw;
};

/// Writes a WAV with the input's length, rate and channels. A long file goes through a stream or in
/// overlapping segments, so memory does not depend on its length. A file that is not audio is
/// passed over.
EnhancedFile enhance_file(trainer::Prediction& prediction, const Enhancer& enhancer);

}  // namespace speech

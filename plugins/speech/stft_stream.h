#pragma once

// The two halves of Stft, for a signal that comes in pieces. They give what Stft gives for the
// whole signal, and keep about one frame of it.

#include "spectrum.h"

namespace speech {

class StreamingAnalysis {
 public:
  explicit StreamingAnalysis(const Stft& stft) : stft_(&stft) {}

  /// From the next [B, samples] to the frames that they complete, complex [B, bins, frames]. With
  /// no such frame, it is undefined.
  at::Tensor push(const at::Tensor& samples, bool is_last);

 private:
  const Stft* stft_;
  /// The samples from the start of the next frame on.
  at::Tensor unread_;
  /// The latest samples, which the end reflects.
  at::Tensor latest_;
  bool has_started_ = false;
};

class StreamingSynthesis {
 public:
  explicit StreamingSynthesis(const Stft& stft) : stft_(&stft), to_skip_(stft.bins() - 1) {}

  /// From the next frames to the samples that no later frame adds to, [B, samples]. With `is_last`,
  /// it gives all that are left, which may go past the signal's end.
  at::Tensor push(const at::Tensor& spectrum, bool is_last);

 private:
  const Stft* stft_;
  /// The sums that later frames add to. An extra row has those of the squared window.
  at::Tensor overlap_;
  /// How much of the reflection before the signal's start is still to come.
  int64_t to_skip_;
};

}  // namespace speech

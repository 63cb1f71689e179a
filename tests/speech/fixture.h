#pragma once

#include <sndfile.h>

#include "tests/support/end_to_end.h"

namespace trainer::test {

constexpr int kFloatWav = SF_FORMAT_WAV | SF_FORMAT_FLOAT;

struct Audio {
  /// [channels, frames]
  at::Tensor samples;
  int rate = 16000;
};

/// `samples` is [frames] or [channels, frames].
void write_audio(const fs::path& file, const at::Tensor& samples, int rate = 16000,
                 int format = kFloatWav);
Audio read_audio(const fs::path& file);

/// Something like speech: harmonics of a moving pitch, in syllables.
at::Tensor voice(double seconds, int seed = 0);
at::Tensor hiss(double seconds, int seed = 0);
at::Tensor tone(double seconds, double hertz, int rate = 16000);

double decibels(const at::Tensor& samples);
double largest(const at::Tensor& values);

/// base.toml trains a tiny FullSubNet on mixtures of the 8 clips of clean/ and the 2 of noise/, and
/// validates on the 5 pairs of test/.
class Speech : public WithPython {
 protected:
  Speech();
  /// Only the tests that call `python` need one.
  void SetUp() override {}

  static void write_pair(const fs::path& folder, const std::string& name, const at::Tensor& clean);
};

class SpeechWithPython : public Speech {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)
  /// The flags that score PESQ with the tests' Python.
  static Words with_pesq();
};

}  // namespace trainer::test

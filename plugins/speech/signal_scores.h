#pragma once

#include <ATen/core/Tensor.h>

#include <stdexcept>

namespace speech {

/// A score that a clip cannot have. The message says why.
class NoScore : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Both take two signals of one length, on the CPU, and can throw NoScore.

/// The scale-invariant signal-to-distortion ratio, in dB, within 120 dB of zero.
double si_sdr(const at::Tensor& clean, const at::Tensor& estimate);

/// Short-time objective intelligibility, by Taal, Hendriks, Heusdens and Jensen (2011).
double stoi(const at::Tensor& clean, const at::Tensor& estimate, int64_t rate);

}  // namespace speech

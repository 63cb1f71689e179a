#pragma once

#include <ATen/core/Tensor.h>

#include "core/checkpoint/tensor_copies.h"
#include "core/config/settings.h"

namespace trainer::core {

/// The factor that keeps fp16 gradients from rounding to zero. As with PyTorch's GradScaler, it
/// halves when they overflow, and doubles after a run of good steps. It never waits for a device.
class GradScaler {
 public:
  GradScaler(const TrainSettings& settings, at::Device device);

  /// One float, at least 1.
  const at::Tensor& factor() const { return factor_; }
  /// What the gradient of a loss's sum, over the number of samples, is multiplied by. Dividing out
  /// the pixels or tokens of a sample makes `factor` apply to the loss's mean, as in PyTorch.
  at::Tensor multiplier() const { return factor_ / unit_; }

  /// `overflowed` is one bool, and `weight_per_sample` one float. Returns one float, which is 1 if
  /// the multiplier could still fall, so that an overflow is no reason to stop.
  at::Tensor update(const at::Tensor& overflowed, const at::Tensor& weight_per_sample);

  TensorMap state() const {
    return {{"factor", factor_}, {"good_steps", good_steps_}, {"unit", unit_}};
  }
  void load(const TensorMap& state);

 private:
  std::int64_t interval_;
  at::Tensor factor_;
  at::Tensor good_steps_;
  /// The weight of a sample in the latest step, rounded down to a power of two, and at least 1.
  at::Tensor unit_;
  /// One bool: the factor was saved by release 1.0.0, and has the unit in it.
  at::Tensor lacks_unit_;
};

}  // namespace trainer::core

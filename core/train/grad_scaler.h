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
  /// `overflowed` is one bool.
  void update(const at::Tensor& overflowed);

  TensorMap state() const { return {{"factor", factor_}, {"good_steps", good_steps_}}; }
  void load(const TensorMap& state);

 private:
  std::int64_t interval_;
  at::Tensor factor_;
  at::Tensor good_steps_;
};

}  // namespace trainer::core

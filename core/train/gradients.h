#pragma once

#include <trainer/loss.h>

#include <functional>
#include <vector>

namespace trainer::core {

using Closure = std::function<LossValue(const Batch&)>;

/// What the forward and backward passes of one update leave for the optimizer and the logs.
struct Gradients {
  /// One for each parameter. It is undefined for a parameter that was not used.
  std::vector<at::Tensor> by_parameter = {};
  /// The arguments of FusesStep::fused_step. They are undefined if no parameter was used.
  at::Tensor divisor = {};
  at::Tensor skip = {};
  /// The floats of an UpdateResult.
  at::Tensor numbers = {};
  /// This rank's loss for each micro-batch that had samples.
  std::vector<LossValue> losses = {};
};

}  // namespace trainer::core

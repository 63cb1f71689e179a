#pragma once

// The ways in which a classifier's output goes with its target, for losses and metrics.

#include <torch/torch.h>
#include <trainer/plugin.h>

#include "compared.h"

namespace standard {

inline torch::Tensor in_full_precision(const torch::Tensor& tensor) {
  return tensor.to(torch::promote_types(tensor.scalar_type(), torch::kFloat));
}

/// An output and its target, for N samples with P places each, such as pixels.
struct Labels {
  /// [N, P, K].
  torch::Tensor logits;
  /// If `exclusive`, [N, P] numbers of classes. Otherwise [N, P, K] reals, each from 0 to 1.
  torch::Tensor target;
  /// False where the target was `ignore_index`, which is 0 in `target`.
  torch::Tensor counted;
  /// Whether each place has one of K classes, and not a yes or no for each of K labels.
  bool exclusive = false;

  /// Throws a SetupError if the shapes do not fit.
  Labels(const torch::Tensor& output, const torch::Tensor& given, const ComparedClasses& options);

  /// Turns two exclusive classes into the one label "class 1".
  Labels& as_binary();
  /// Throws for a target that is out of range. It waits for the device.
  void check_range(bool allows_fractions) const;
};

/// Checks a loss's targets: always on a CPU, and only once where that would hold up a GPU.
class RangeCheck {
 public:
  void operator()(const Labels& labels) {
    if (!std::exchange(has_checked_, true) || labels.target.is_cpu()) {
      labels.check_range(/*allows_fractions=*/true);
    }
  }

 private:
  bool has_checked_ = false;
};

}  // namespace standard

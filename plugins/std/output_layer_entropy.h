#pragma once

#include <ATen/core/Tensor.h>

namespace standard {

/// A linear layer that has not been computed yet. `bias` is undefined, or has one value for each
/// output.
struct OutputLayer {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;

  at::Tensor logits() const;

  /// The summed cross-entropy of the logits, for a class for each row. It holds only a few hundred
  /// rows of logits at a time, and computes none for a target that is ignored. The gradients are
  /// computed along with it, so they have no gradients of their own.
  at::Tensor summed_cross_entropy(const at::Tensor& target, int64_t ignore_index) const;
};

}  // namespace standard

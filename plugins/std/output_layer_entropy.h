#pragma once

#include <trainer/output_layer.h>

namespace standard {

at::Tensor logits_of(const trainer::OutputLayer& layer);

/// The summed cross-entropy of the logits, for a class for each row. It holds only a few hundred
/// rows of logits at a time, and computes none for a target that is ignored. The gradients are
/// computed along with it, so they have no gradients of their own. A bias must have one value for
/// each output.
at::Tensor summed_cross_entropy(const trainer::OutputLayer& layer, const at::Tensor& target,
                                int64_t ignore_index);

}  // namespace standard

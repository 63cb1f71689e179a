#pragma once

#include <torch/library.h>

namespace trainer::cuda {

/// Until the result is destroyed, LSTMs, GRUs and plain RNNs differ from LibTorch's in two ways:
/// - Under bf16 autocast they run in bf16, or in fp32 if cuDNN lacks that. LibTorch would run them
///   in fp16, where small gradients vanish, since a bf16 run has no loss scale.
/// - Their dropout is LibTorch's ordinary one, applied between the layers. cuDNN's own has a state
///   that is set up anew whenever the seed is set, with a wait for the device, and so in each step.
torch::Library override_rnns(c10::DispatchKey autograd_key, bool cudnn_has_bf16);

}  // namespace trainer::cuda

#pragma once

#include "core/data/batch_stream.h"
#include "core/train/rank_context.h"

namespace trainer::library {

/// The same tensors on `device`, cut off from any history.
Batch moved_to(const Batch& batch, at::Device device);

/// A caller's batch as the micro-batches of one step. A collective.
core::BatchStream::Batches as_step(const Batch& batch, const core::RankContext& rank,
                                   const core::TrainState& state);

}  // namespace trainer::library

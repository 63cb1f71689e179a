#pragma once

#include <trainer/batch.h>

#include "core/train/rank_context.h"

namespace trainer::core {

/// Fills `weights` from the file that -P or `meta.preloaded_model_path` names, if there is one. A
/// collective.
void preload_weights(const RankContext& rank, const NamedTensors& weights, bool trains);

}  // namespace trainer::core

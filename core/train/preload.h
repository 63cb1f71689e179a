#pragma once

#include "core/train/components.h"

namespace trainer::core {

/// Fills the models from the file that -P or `meta.preloaded_model_path` names, if there is one,
/// and warns of every tensor that stays as it was. A collective.
void preload_weights(const RankContext& rank, const Components& components, bool trains);

}  // namespace trainer::core

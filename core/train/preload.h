#pragma once

#include "core/train/components.h"

namespace trainer::core {

/// Whether all models have weights without -P: from their key `weights`, or as Pretrained ones.
bool names_own_weights(const Components& components);

/// Fills the models from the file that -P or `meta.preloaded_model_path` names, and from those that
/// they name themselves. It warns of every tensor that stays as it was. A collective.
void preload_weights(const RankContext& rank, const Components& components, bool trains);

}  // namespace trainer::core

#pragma once

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// For RankContext::weight_files.
WeightFiles weight_files();

/// Whether all models have weights without -P: from their key `weights`, or as Pretrained ones.
bool names_own_weights(const Components& components);

/// Loads the checkpoint that the session resumes from. Without one, it fills the models from the
/// file that -P names, and from those that they name themselves, and warns of every tensor that
/// stays as it was. A collective.
void load_or_preload(core::Session& session);

}  // namespace trainer::cli

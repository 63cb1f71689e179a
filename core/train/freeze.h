#pragma once

#include "core/train/models.h"
#include "sdk/host/fine_tuning.h"

namespace trainer::core {

/// It is loaded only for a run that uses one of its keys.
const host::FineTuningPlugin& fine_tuning_plugin();

/// Applies `trainer.train.freeze`. Throws for a pattern that matches nothing.
void freeze(Models& models, const std::vector<std::string>& patterns);

}  // namespace trainer::core

#pragma once

#include <list>

#include "core/base/interrupts.h"
#include "core/train/rank_context.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The checks of --check-plugin that run the config's components, on one rank: datasets, gradients
/// and state. `provided` are the components of the plugin under check. Returns the exit status.
int check_components(const RankContext& rank, const std::list<Definition>& provided,
                     Interrupts& interrupts);

}  // namespace trainer::cli

#pragma once

#include "tools/trainer/launch/supervisor.h"
#include "tools/trainer/options.h"

namespace trainer::cli {

/// Checks the config, claims the run folder, starts the ranks, and starts them again where that
/// can help. Returns the exit status.
int launch(const Options& options);

}  // namespace trainer::cli

#pragma once

#include "core/cli/options.h"
#include "core/dist/launcher.h"

namespace trainer::core {

/// Checks the config, claims the run folder, starts the ranks, and starts them again where that
/// can help. Returns the exit status.
int launch(const Options& options);

/// Prints the result's error, if it has one, and returns its exit status.
int report(const JobResult& result);

}  // namespace trainer::core

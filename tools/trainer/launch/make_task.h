#pragma once

#include "tools/trainer/options.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// Reads the config, lays the flags over it, and chooses the mode and the run folder.
Task make_task(const Options& options);

}  // namespace trainer::cli

#pragma once

#include "tools/trainer/options.h"

namespace trainer::cli {

/// --sweep: checks all trials, and then runs those that have not finished. Returns an exit status.
int run_sweep(Options options);

}  // namespace trainer::cli

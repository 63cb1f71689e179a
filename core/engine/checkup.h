#pragma once

#include "core/engine/run.h"

namespace trainer::core {

/// The checks of --check-plugin that run the config's components, on one rank: datasets, gradients
/// and state. `blank` is a run that has not begun. Returns the exit status.
int check_up(const Run& blank);

}  // namespace trainer::core

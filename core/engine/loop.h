#pragma once

#include "core/engine/assembly.h"

namespace trainer::core {

/// Sets the run's counts of steps, from its position and its config.
void plan_steps(Run& run, const Sampler& sampler);

/// Trains from the run's position to its end, and returns the exit status.
int train(Run& run, Assembly& assembly);

}  // namespace trainer::core

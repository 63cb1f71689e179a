#pragma once

#include "core/engine/assembly.h"

namespace trainer::core {

/// Runs the trainer's `predict` on the task's file, or on each file below its folder. A file that
/// fails is named and the rest go on. Returns the exit status.
int predict(Run& run, Assembly& assembly);

}  // namespace trainer::core

#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/engine/assembly.h"

namespace trainer::core {

/// Puts the run where its task starts: at its newest whole checkpoint, which is returned; else on
/// its preloaded weights, if it has any. It changes no file. A collective.
std::optional<Checkpoint> restore(Run& run, Assembly& assembly);

}  // namespace trainer::core

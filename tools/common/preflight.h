#pragma once

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Tries before the first step what the run would otherwise meet only after an epoch: a validation
/// batch, and a last training batch of one sample. It throws a ConfigMistake, and leaves no trace
/// in the models or the logs. It calls only components for which an extra call is
/// known to be harmless. A collective.
void run_preflight(core::Session& session);

}  // namespace trainer::cli

#pragma once

#include <string>

#include "core/engine/stepper.h"

namespace trainer::core {

/// Says which samples, on which ranks, are behind an update that was not finite. A collective.
std::string explain_non_finite(const StepRecord& step, const Update& update, const Group& group);

}  // namespace trainer::core

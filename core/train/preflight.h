#pragma once

#include "core/log/metrics_logger.h"
#include "core/train/best_tracker.h"
#include "core/train/components.h"
#include "core/train/loop_schedule.h"

namespace trainer::core {

/// Tries before the first step what the run would otherwise meet only after an epoch: a validation
/// batch, and a last training batch of one sample. It throws a ConfigMistake, and leaves no trace
/// in the models or the logs. It calls only components for which an extra call is
/// known to be harmless. A collective.
void run_preflight(const RankContext& rank, Components& components, MetricsLogger& logger,
                   const BestTracker& scores, const Schedule& schedule);

}  // namespace trainer::core

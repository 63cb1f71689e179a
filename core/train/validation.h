#pragma once

#include "core/log/metrics_logger.h"
#include "core/train/components.h"
#include "core/train/stop_requests.h"

namespace trainer::core {

struct Evaluation {
  Scores scores;
  std::int64_t samples = 0;
};

/// Scores each validation sample once, across all ranks, which all get the same result. There is
/// no result if an interrupt cut it short. A collective.
std::optional<Evaluation> run_validation(const RankContext& rank, Components& components,
                                         MetricsLogger& logger, const StopRequests& requests,
                                         std::int64_t max_batches);

}  // namespace trainer::core

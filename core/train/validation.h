#pragma once

#include "core/log/metrics_logger.h"
#include "core/train/components.h"
#include "core/train/stop_requests.h"

namespace trainer::core {

struct Evaluation {
  Scores scores;
  /// Those that were scored.
  std::int64_t samples = 0;
  std::int64_t skipped_samples = 0;
  /// Differs for other skipped samples, and is empty for none.
  std::string skipped = {};

  /// The scores, with the count of any skipped samples.
  Scores logged_values() const;
};

/// Scores this rank's part of the first validation batch, fires no event, and logs nothing. It
/// leaves out the metrics for which `takes_part` is false.
void try_validation_batch(const RankContext& rank, const Components& components, DataSource source,
                          MetricsLogger::Validation& logged,
                          const std::function<bool(const Component*)>& takes_part);

/// Scores each validation sample once, across all ranks, which all get the same result. There is
/// no result if an interrupt cut it short. A collective.
std::optional<Evaluation> run_validation(const RankContext& rank, Components& components,
                                         MetricsLogger& logger, const StopRequests& requests,
                                         std::int64_t max_batches);

}  // namespace trainer::core

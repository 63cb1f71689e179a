#pragma once

#include <cstdint>

namespace trainer::detail {

/// What a trainer::Progress is made from.
struct ProgressFacts {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::int64_t total_steps = 0;
  std::int64_t steps_per_epoch = 1;
  /// The run's length, had it used its present batch size from the start.
  std::int64_t planned_steps = 0;
};

}  // namespace trainer::detail

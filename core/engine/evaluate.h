#pragma once

#include <limits>
#include <optional>

#include "core/engine/assembly.h"

namespace trainer::core {

struct Evaluation {
  Scores scores;
  std::int64_t samples = 0;

  /// "loss 0.2671  accuracy 0.9034  (10,000 samples)"
  std::string to_string() const;
  /// A line for each score that `to_string` leaves out: those with two slashes or more.
  std::string details() const;
};

/// Scores each validation sample once, across all ranks, which all get the same result. There is
/// none if a signal cut it short. A collective.
std::optional<Evaluation> evaluate(
    Run& run, Assembly& assembly,
    std::int64_t max_batches = std::numeric_limits<std::int64_t>::max());

}  // namespace trainer::core

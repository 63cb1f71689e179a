#pragma once

#include "core/train/session.h"
#include "tools/trainer/rank_status.h"

namespace trainer::cli {

/// The steps that --time-steps takes before it starts the clock. They fill caches and queues.
constexpr std::int64_t kWarmUpSteps = 5;

/// Times training steps, and then all-reduces of a few bytes and of the gradients' size. All ranks
/// must call it. docs/scaling.md describes the result.
Json time_steps(std::int64_t steps, Session& session, const RankContext& rank,
                const RankStatus& status);

}  // namespace trainer::cli

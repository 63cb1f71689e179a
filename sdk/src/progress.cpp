#include "sdk/host/progress.h"

#include <trainer/progress.h>

#include <algorithm>

namespace trainer {
namespace {

enum Slot : std::uint8_t { kStep, kEpoch, kTotalSteps, kStepsPerEpoch, kPlannedSteps };

}  // namespace

Progress::Progress(const detail::ProgressFacts& facts)
    : values_{facts.step, facts.epoch, facts.total_steps,
              std::max<std::int64_t>(facts.steps_per_epoch, 1), facts.planned_steps} {}

std::int64_t Progress::step() const { return values_[kStep]; }
std::int64_t Progress::epoch() const { return values_[kEpoch]; }
std::int64_t Progress::total_steps() const { return values_[kTotalSteps]; }
std::int64_t Progress::steps_per_epoch() const { return values_[kStepsPerEpoch]; }

std::int64_t Progress::total_epochs() const {
  return (values_[kPlannedSteps] + steps_per_epoch() - 1) / steps_per_epoch();
}

double Progress::fraction() const {
  const std::int64_t planned = values_[kPlannedSteps];
  const auto done = static_cast<double>(planned - (total_steps() - step()));
  return planned <= 0 ? 1 : std::clamp(done / static_cast<double>(planned), 0.0, 1.0);
}

Progress Progress::after(std::int64_t steps) const {
  return Progress({.step = step() - steps,
                   .epoch = std::max<std::int64_t>(epoch() - (steps / steps_per_epoch()), 0),
                   .total_steps = total_steps() - steps,
                   .steps_per_epoch = steps_per_epoch(),
                   .planned_steps = values_[kPlannedSteps] - steps});
}

}  // namespace trainer

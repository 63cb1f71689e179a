#include "core/train/loop_schedule.h"

#include "sdk/host/progress.h"

namespace trainer::core {
namespace {

using Interval = std::optional<std::int64_t>;

/// Whether `state` lies on a multiple of `steps`, or at the end of a multiple of `epochs`.
bool is_due(const TrainState& state, const Interval& steps, const Interval& epochs) {
  return (steps && state.step % *steps == 0) ||
         (epochs && state.between_epochs() && state.epoch % *epochs == 0);
}

}  // namespace

Schedule::Schedule(const TrainerSlot& settings, bool has_validation, const BatchSampler& sampler,
                   const TrainState& start)
    : train_(settings.train), validation_(settings.validation), has_validation_(has_validation) {
  const auto steps_from = [&](std::int64_t offset) {
    return (sampler.batches_from(offset) + train_.accumulation_steps - 1) /
           train_.accumulation_steps;
  };
  constexpr std::int64_t kEndless = std::int64_t{1} << 60U;
  steps_per_epoch_ = steps_from(0);
  total_steps_ = planned_steps_ = std::min(train_.max_steps.value_or(kEndless), kEndless);
  if (train_.epochs || !train_.max_steps) {
    const std::int64_t later_epochs =
        std::min(train_.epochs.value_or(1) - start.epoch - 1, kEndless / steps_per_epoch_);
    const std::int64_t left =
        later_epochs < 0 ? 0 : steps_from(start.offset) + (later_epochs * steps_per_epoch_);
    if (start.step + left <= total_steps_) {
      total_steps_ = start.step + left;
      planned_steps_ = (start.epoch + 1 + later_epochs) * steps_per_epoch_;
    }
  }
}

void Schedule::lengthen_to(std::int64_t epochs) {
  if (epochs > 0) {
    total_steps_ = std::max(total_steps_, epochs * steps_per_epoch_);
    planned_steps_ = std::max(planned_steps_, total_steps_);
  }
}

Progress Schedule::progress(const TrainState& state) const {
  return Progress({.step = state.step,
                   .epoch = state.epoch,
                   .total_steps = total_steps_,
                   .steps_per_epoch = steps_per_epoch_,
                   .planned_steps = planned_steps_});
}

bool Schedule::finished(const TrainState& state) const {
  return state.step >= total_steps_ || !state.stop_reason.empty();
}

bool Schedule::is_regular_save(const TrainState& state) const {
  return is_due(state, train_.save_checkpoint_steps, train_.save_checkpoint_interval);
}

bool Schedule::is_regular_validation(const TrainState& state) const {
  return is_due(state, validation_.validation_steps, validation_.validation_interval);
}

bool Schedule::should_validate(const TrainState& state) const {
  return has_validation_ && !state.validated && (finished(state) || is_regular_validation(state));
}

bool Schedule::should_log(const TrainState& state) const {
  return finished(state) || is_due(state, train_.log_interval, 1) || should_validate(state);
}

}  // namespace trainer::core

#pragma once

#include <trainer/progress.h>

#include "core/checkpoint/train_state.h"
#include "core/config/settings.h"
#include "core/data/batch_sampler.h"

namespace trainer::core {

/// When a run logs, validates, saves and ends. Every answer depends only on the settings and a
/// TrainState, so all ranks take the same path. The learning rate's schedule is a plugin instead.
class Schedule {
 public:
  /// The schedule of a run that takes no step.
  Schedule() = default;
  /// Counts the steps from `start` on. At least one batch must be left in its epoch.
  Schedule(const TrainerSlot& settings, bool has_validation, const BatchSampler& sampler,
           const TrainState& start);

  void lengthen_to(std::int64_t epochs);

  std::int64_t total_steps() const { return total_steps_; }
  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  Progress progress(const TrainState& state) const;

  bool finished(const TrainState& state) const;
  // These two leave out the end of the run, where there is a save and a validation in any case.
  bool is_regular_save(const TrainState& state) const;
  bool is_regular_validation(const TrainState& state) const;
  bool should_validate(const TrainState& state) const;
  bool should_log(const TrainState& state) const;

 private:
  TrainSettings train_;
  ValidationSettings validation_;
  bool has_validation_ = false;
  std::int64_t total_steps_ = 0;
  std::int64_t steps_per_epoch_ = 0;
  /// The run's length, had it used its present batch size from the start.
  std::int64_t planned_steps_ = 0;
};

}  // namespace trainer::core

#pragma once

#include <optional>
#include <string>

#include "core/data/sampler.h"
#include "core/engine/exhibits.h"
#include "core/engine/runtime.h"
#include "core/engine/sums.h"
#include "core/engine/task.h"
#include "core/plugin/catalog.h"
#include "core/report/history.h"
#include "sdk/host/progress.h"

namespace trainer::core {

/// What the parts of one rank's engine share: its surroundings, and how far the run has come.
struct Run {
  const Task& task;
  Catalog& catalog;
  const Config& config;
  const Group& group;
  Log& log;
  Runtime runtime;

  Position position = {};
  std::int64_t total_steps = 0;
  std::int64_t steps_per_epoch = 0;
  /// See detail::ProgressFacts.
  std::int64_t planned_steps = 0;
  /// Of the latest validation.
  Scores scores = {};
  bool validation_was_scheduled = true;
  bool monitor_changed = false;
  std::optional<Best> best = {};
  /// The sums for the next training line.
  SumTable unlogged = {};
  /// The sums for the validation line, while its batches are being scored.
  SumTable scoring = {};
  Exhibits exhibits = {};
  bool is_scoring = false;
  /// A request on this rank that the others have not heard yet.
  std::string stop_request = {};
  /// On rank 0, if results are kept.
  std::optional<History> history = {};

  const Settings& settings() const { return config.settings; }
  std::uint64_t seed() const { return static_cast<std::uint64_t>(settings().meta.seed); }
  Progress progress() const {
    return Progress({.step = position.step,
                     .epoch = position.epoch,
                     .total_steps = total_steps,
                     .steps_per_epoch = steps_per_epoch,
                     .planned_steps = planned_steps});
  }
  /// Seeding from the position leaves no generator's state to save.
  void reseed(Stream stream) const {
    runtime.seed(random_for(seed(), stream, position.step, group.rank()).bits());
  }
  /// The epoch of the latest step, counted from 1.
  std::int64_t epoch_number() const { return position.epoch + (position.offset > 0 ? 1 : 0); }

  bool syncs_batch_norm() const {
    return settings().trainer.train.sync_batch_norm && group.size() > 1;
  }
  bool higher_is_better() const { return settings().trainer.validation.save_max_metric_score; }
  /// The name of the score that chooses the best checkpoint.
  std::string monitor() const;
  /// Whether the config asks for that score, so that its absence is a mistake.
  bool needs_monitor() const { return settings().trainer.validation.monitor || higher_is_better(); }
  /// The words for that mistake.
  std::string missing_monitor() const;
  /// Writes `changes` to summary.json, with the builds that the run uses.
  void update_summary(Json changes) const;
};

}  // namespace trainer::core

#pragma once

#include <trainer/metric.h>

#include <optional>
#include <string>

#include "core/checkpoint/train_state.h"
#include "core/config/compare.h"
#include "core/config/settings.h"
#include "core/log/log.h"

namespace trainer::core {

/// Keeps the scores of the latest validation, and the best value of the monitored one.
class BestTracker {
 public:
  BestTracker(const Settings& settings, Log& log);

  const Scores& scores() const { return scores_; }
  const std::optional<BestScore>& best() const { return best_; }
  bool is_best(std::int64_t step) const { return best_ && best_->step == step; }

  /// The name of the score that chooses the best checkpoint.
  std::string monitor() const;
  std::optional<double> monitored_score() const;
  bool higher_is_better() const { return settings_.save_max_metric_score; }
  // These stand behind the functions of trainer::Context that have the same names.
  bool validation_was_scheduled() const { return was_scheduled_; }
  bool monitor_changed() const { return monitor_changed_; }

  void set_scores(Scores scores, bool was_scheduled = true);
  /// Compares the latest scores with the best. Throws if they lack one that the config asks for.
  /// `skipped` stands for the samples that the scores lack.
  void update_best(std::int64_t step, const std::string& skipped = {});
  /// For the scores of a single batch, which need not have every part of a score, such as each
  /// folder's. Throws if the config asks for a score of which they have no part at all.
  void check_partial_scores() const;

  /// Goes on from a checkpoint, but forgets its best if `changes` alter what the score measures, or
  /// if the validation set has other data.
  void resume(Scores scores, std::optional<BestScore> best, const ConfigChanges& changes,
              bool has_other_data = false);

 private:
  /// "stoi" for the monitor "stoi/no_reverb".
  std::string monitor_family() const { return monitor().substr(0, monitor().find('/')); }
  bool can_compare(const std::string& skipped);
  void refuse_missing_monitor(std::string_view remedy) const;

  ValidationSettings settings_;
  std::string first_metric_;
  Log* log_;
  Scores scores_;
  std::optional<BestScore> best_;
  /// What the latest validation skipped, if the best one skipped something else.
  std::optional<std::string> other_skipped_;
  bool was_scheduled_ = true;
  bool monitor_changed_ = false;
};

}  // namespace trainer::core

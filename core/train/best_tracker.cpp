#include "core/train/best_tracker.h"

#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"

namespace trainer::core {

BestTracker::BestTracker(const Settings& settings, Log& log)
    : settings_(settings.trainer.validation),
      first_metric_(settings.metrics.empty() ? "score" : settings.metrics.front().first),
      log_(&log) {}

std::string BestTracker::monitor() const {
  if (settings_.monitor) {
    return *settings_.monitor;
  }
  if (!higher_is_better()) {
    return "loss";
  }
  return scores_.contains("score") ? "score" : first_metric_;
}

std::optional<double> BestTracker::monitored_score() const {
  const auto found = scores_.find(monitor());
  return found == scores_.end() ? std::nullopt : std::optional(found->second);
}

void BestTracker::set_scores(Scores scores, bool was_scheduled) {
  scores_ = std::move(scores);
  was_scheduled_ = was_scheduled;
}

void BestTracker::refuse_missing_monitor(std::string_view remedy) const {
  // A config that says nothing about it also works with a trainer that reports no loss.
  if (!settings_.monitor && !higher_is_better()) {
    return;
  }
  std::vector<std::string> names;
  names.reserve(scores_.size());
  for (const auto& score : scores_) {
    names.push_back(score.first);
  }
  throw SharedError(fmt::format("trainer.validation.monitor: validation gave no score \"{}\"{}{}",
                                monitor(), suggest(monitor(), names), remedy));
}

/// Files that are out of reach once must not cost the best checkpoint. If it happens again, they
/// are taken to be gone.
bool BestTracker::can_compare(const std::string& skipped) {
  const auto before = std::exchange(other_skipped_, std::nullopt);
  if (!best_ || best_->skipped == skipped) {
    return true;
  }
  if (before == skipped || skipped.empty()) {
    log_->warn_once(
        "validation now scores other samples than the best score had, so the best checkpoint is "
        "chosen afresh");
    best_.reset();
    return true;
  }
  other_skipped_ = skipped;
  log_->warn_once(
      "this validation skipped other samples than the best one, so the two are not compared");
  return false;
}

void BestTracker::update_best(std::int64_t step, const std::string& skipped) {
  const std::optional<double> score = monitored_score();
  if (!score) {
    refuse_missing_monitor("\ncorrect the key, and resume with -R");
  } else if (!std::isfinite(*score)) {
    log_->warn_once(fmt::format("the validation's {} is not finite", monitor()));
  } else if (can_compare(skipped) &&
             (!best_ || (higher_is_better() ? *score > best_->score : *score < best_->score))) {
    best_ = {.monitor = monitor(),
             .higher_is_better = higher_is_better(),
             .score = *score,
             .step = step,
             .skipped = skipped};
  }
}

void BestTracker::check_partial_scores() const {
  const std::string prefix = monitor_family() + "/";
  if (std::ranges::none_of(
          scores_, [&](const auto& score) { return (score.first + "/").starts_with(prefix); })) {
    refuse_missing_monitor("");
  }
}

void BestTracker::resume(Scores scores, std::optional<BestScore> best, const ConfigChanges& changes,
                         bool has_other_data) {
  scores_ = std::move(scores);
  best_ = std::move(best);
  const std::string scorer =
      monitor_family() == "loss" ? "loss_function" : join_path("metrics", monitor_family());
  monitor_changed_ =
      has_other_data ||
      changes.touch({"trainer.validation.monitor", "trainer.validation.save_max_metric_score",
                     "validation_dataset.path", "validation_dataset.args.*", scorer + ".*"});
  if (best_ && monitor_changed_) {
    log_->warn_once(
        fmt::format("{} has changed, so the best checkpoint is chosen afresh",
                    has_other_data ? "the validation set's data" : "the monitored score"));
    best_.reset();
  }
}

}  // namespace trainer::core

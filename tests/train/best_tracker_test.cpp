#include "tests/train/tiny_run.h"

namespace trainer::test {
namespace {

using core::BestTracker;

/// The best step after each of `values`, which are those of steps 1, 2 and so on.
std::vector<std::int64_t> best_steps(BestTracker& tracker, const std::vector<double>& values) {
  std::vector<std::int64_t> steps;
  for (const double value : values) {
    tracker.set_scores({{"loss", value}, {"score", value}});
    tracker.update_best(std::ssize(steps) + 1);
    steps.push_back(tracker.best().value_or(core::BestScore()).step);
  }
  return steps;
}

TEST(BestTracker, KeepsTheFirstOfEqualScoresAndNoneThatIsNotFinite) {
  TinyRun lower;
  BestTracker by_loss(lower.config.settings, lower.log);
  EXPECT_THAT(best_steps(by_loss, {NAN, 3, 4, 2, 2, -INFINITY}), ElementsAre(0, 2, 2, 4, 4, 4));
  EXPECT_THAT(lower.warnings, ElementsAre(has("loss is not finite"), has("loss is not finite")));

  TinyRun higher({"trainer.validation.save_max_metric_score=true"});
  BestTracker by_score(higher.config.settings, higher.log);
  EXPECT_THAT(best_steps(by_score, {3, 4, 2, 4}), ElementsAre(1, 2, 2, 2));
  EXPECT_EQ(by_score.best().value().monitor, "score");
}

TEST(BestTracker, OneBatchNeedsOnlySomePartOfTheMonitoredScore) {
  TinyRun run({"trainer.validation={ monitor = 'stoi/far', save_max_metric_score = true }"});
  BestTracker tracker(run.config.settings, run.log);
  tracker.set_scores({{"stoi/near", 1}});
  EXPECT_NO_THROW(tracker.check_partial_scores());
  EXPECT_THAT(error_of([&] { tracker.update_best(1); }), has("no score \"stoi/far\"", "-R"));
  tracker.set_scores({{"stoic", 1}});
  EXPECT_THROW(tracker.check_partial_scores(), core::SharedError);
}

TEST(BestTracker, ForgetsAResumedBestThatMeasuredSomethingElse) {
  TinyRun run;
  for (const auto& [key, forgets] : {std::pair{"optimizer.args.lr", false},
                                     {"validation_dataset.args.size", true},
                                     {"loss_function.path", true},
                                     {"metrics.accuracy.args.k", false}}) {
    BestTracker tracker(run.config.settings, run.log);
    tracker.resume({{"loss", 2}}, core::BestScore{.monitor = "loss", .score = 1, .step = 5},
                   {.refused = {}, .allowed = {}, .keys = {key}});
    EXPECT_EQ(tracker.monitor_changed(), forgets) << key;
    EXPECT_EQ(tracker.is_best(5), !forgets) << key;
    EXPECT_EQ(tracker.monitored_score(), 2);
  }
}

TEST(BestTracker, ComparesOnlyScoresOfTheSameSamples) {
  TinyRun run;
  BestTracker tracker(run.config.settings, run.log);
  std::vector<std::int64_t> steps;
  for (const auto& [loss, skipped] : std::vector<std::pair<double, std::string>>{
           {5, ""}, {1, "a"}, {6, ""}, {2, "a"}, {7, "a"}, {6, "a"}, {9, ""}}) {
    tracker.set_scores({{"loss", loss}});
    tracker.update_best(std::ssize(steps) + 1, skipped);
    steps.push_back(tracker.best().value().step);
  }
  EXPECT_THAT(steps, ElementsAre(1, 1, 1, 1, 5, 6, 7));
}

}  // namespace
}  // namespace trainer::test

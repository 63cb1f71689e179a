#include "core/train/loop_schedule.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using core::Schedule;
using core::TrainState;

/// Three steps an epoch, the last of them with a smaller batch.
const core::BatchSampler kTenSamples = {.epoch_size = 10, .global_batch = 4};

Schedule schedule_of(const core::TrainSettings& train, const TrainState& start = {},
                     const core::ValidationSettings& validation = {}) {
  core::TrainerSlot settings;
  settings.train = train;
  settings.validation = validation;
  return {settings, /*has_validation=*/true, kTenSamples, start};
}

/// The steps of an unbroken run after which `is_due` holds.
std::vector<std::int64_t> steps_where(const Schedule& schedule,
                                      bool (Schedule::*is_due)(const TrainState&) const) {
  std::vector<std::int64_t> steps;
  for (std::int64_t step = 1; step <= schedule.total_steps(); ++step) {
    if ((schedule.*is_due)({.step = step, .epoch = step / 3, .offset = step % 3 * 4})) {
      steps.push_back(step);
    }
  }
  return steps;
}

TEST(Schedule, EndsAtTheEarlierOfItsTwoLimits) {
  struct Case {
    std::optional<std::int64_t> epochs;
    std::optional<std::int64_t> max_steps;
    std::int64_t accumulation;
    TrainState start;
    std::int64_t total;
  };
  const std::vector<Case> cases = {
      {.epochs = {}, .max_steps = {}, .accumulation = 1, .start = {}, .total = 3},
      {.epochs = 4, .max_steps = {}, .accumulation = 1, .start = {}, .total = 12},
      {.epochs = {}, .max_steps = 50, .accumulation = 1, .start = {}, .total = 50},
      {.epochs = 4, .max_steps = 7, .accumulation = 1, .start = {}, .total = 7},
      {.epochs = 4, .max_steps = 70, .accumulation = 2, .start = {}, .total = 8},
      // The first 7 steps had a smaller batch.
      {.epochs = 2,
       .max_steps = {},
       .accumulation = 1,
       .start = {.step = 7, .offset = 7},
       .total = 11},
      {.epochs = 2,
       .max_steps = {},
       .accumulation = 1,
       .start = {.step = 9, .epoch = 3},
       .total = 9}};
  for (const Case& each : cases) {
    core::TrainSettings train;
    train.epochs = each.epochs;
    train.max_steps = each.max_steps;
    train.accumulation_steps = each.accumulation;
    const Schedule schedule = schedule_of(train, each.start);
    EXPECT_EQ(schedule.total_steps(), each.total);
    EXPECT_FALSE(schedule.finished({.step = each.total - 1}));
    EXPECT_TRUE(schedule.finished({.step = each.total}));
    EXPECT_TRUE(schedule.finished({.stop_reason = "no progress"}));
  }
}

TEST(Schedule, LogsValidatesAndSavesByStepsAndByEpochs) {
  core::TrainSettings train;
  train.max_steps = 13;
  train.log_interval = 4;
  train.save_checkpoint_interval = 2;
  train.save_checkpoint_steps = 5;
  core::ValidationSettings validation;
  validation.validation_interval.reset();
  validation.validation_steps = 7;
  const Schedule schedule = schedule_of(train, {}, validation);
  EXPECT_THAT(steps_where(schedule, &Schedule::is_regular_save), ElementsAre(5, 6, 10, 12));
  EXPECT_THAT(steps_where(schedule, &Schedule::is_regular_validation), ElementsAre(7));
  EXPECT_THAT(steps_where(schedule, &Schedule::should_validate), ElementsAre(7, 13));
  EXPECT_THAT(steps_where(schedule, &Schedule::should_log), ElementsAre(3, 4, 6, 7, 8, 9, 12, 13));
  EXPECT_FALSE(schedule.should_validate({.step = 7, .offset = 4, .validated = true}));
}

}  // namespace
}  // namespace trainer::test

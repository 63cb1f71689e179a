#include "core/base/text.h"
#include "core/checkpoint/safetensors.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Loop = EndToEnd;

TEST_F(Loop, LeavesARunFolderWithEverythingInIt) {
  const Outcome outcome =
      train("run", Words{"-W", "2"} + set({"trainer.train.epochs=2", "trainer.train.log_interval=2",
                                           "metrics.accuracy.path=std.Accuracy"}));
  EXPECT_THAT(outcome.out, AllOf(has("probe.Net: 67 parameters", "first  Linear", "samples/s",
                                     " left\n", "accuracy"),
                                 Not(has("\r")), Not(has("\x1b"))));
  const auto lines = metrics("run", "train");
  EXPECT_THAT(column(lines, "step"), ElementsAre(2, 3, 4, 6));
  EXPECT_THAT(column(lines, "epoch"), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(column(lines, "samples"), ElementsAre(16, 24, 32, 48));
  EXPECT_THAT(column(metrics("run", "validation"), "samples"), ElementsAre(10, 10));
  const Json last = summary("run");
  EXPECT_EQ(last["status"], "completed");
  EXPECT_EQ(last["steps"], 6);
  EXPECT_EQ(last["best_score"], std::ranges::min(column(metrics("run", "validation"), "loss")));
  EXPECT_GT(last["samples_per_second"], 0);
  EXPECT_EQ(last["plugins"]["probe"], "1.2.3");
  EXPECT_THAT(read("run/logs/rank0.log"), has("validation: loss"));
  EXPECT_THAT(read("run/logs/rank1.log"), has("validation: loss"));
  EXPECT_EQ(fs::read_symlink("run/checkpoints/latest"), "step-6");
  EXPECT_EQ(weights("run/checkpoints/latest/model.safetensors").size(), 4);
}

TEST_F(Loop, DrawsAProgressBarOnATerminal) {
  if (Process({"script", "--version"}).wait().status != 0) {
    GTEST_SKIP() << "script(1) is not installed";
  }
  const Outcome outcome =
      Process({"TERM=xterm", "SHELL=/bin/sh", "BINARY=" + (build_folder() / "bin/trainer").string(),
               "TRAINER_PLUGIN_PATH=" + (build_folder() / "tests/probe").string(), "script", "-qec",
               "\"$BINARY\" -C base.toml", "/dev/null"})
          .wait();
  EXPECT_THAT(outcome.out, has("\r\x1b[Kepoch 1 [===       ] 1/3  loss ", " samples/s  0:"));
}

TEST_F(Loop, EndsAtMaxStepsOrEpochsAndAlwaysValidatesAndSavesTheLastStep) {
  train("steps", set({"trainer.train.max_steps=4", "trainer.train.epochs=9",
                      "trainer.validation.validation_interval=5",
                      "trainer.train.save_checkpoint_interval=5"}));
  EXPECT_THAT(column(metrics("steps", "validation"), "step"), ElementsAre(4));
  EXPECT_THAT(checkpoints("steps"), ElementsAre("best", "latest", "step-4"));
  train("epochs",
        set({"trainer.train.max_steps=1e3", "trainer.train.epochs=3",
             "trainer.validation.validation_interval=2", "trainer.validation.validation_steps=4"}));
  EXPECT_THAT(column(metrics("epochs", "validation"), "step"), ElementsAre(4, 6, 8, 9));
}

/// Each event that a probe.Watch saw, with its step.
Words events_in(const fs::path& file) {
  Words events;
  for (const std::string& line : core::split(read(file), '\n')) {
    events.push_back(line.substr(0, line.find(' ') + 2));
  }
  return events;
}

TEST_F(Loop, FiresItsEventsInOrder) {
  train("run", set({"callbacks.watch.path=probe.Watch", "train_dataset.args.size=16"}));
  EXPECT_THAT(events_in("run/watch-0.txt"),
              ElementsAre("start 0", "epoch_start 0", "step_start 0", "step_end 1", "step_start 1",
                          "step_end 2", "epoch_end 2", "checkpoint 2", "validation_start 2",
                          "validation_end 2", "scored 2", "checkpoint 2", "end 2"));
}

TEST_F(Loop, ValidatingOrPredictingAloneFiresOnlyItsOwnEvents) {
  train("run");
  const Words watched = Words{"-P", "run"} + set({"callbacks.watch.path=probe.Watch"});
  train("scores", watched + Words{"-V"});
  EXPECT_THAT(events_in("scores/watch-0.txt"),
              ElementsAre("start 0", "validation_start 0", "validation_end 0", "end 0"));

  write_weights("rows.safetensors", {{"input", at::ones({2, 4})}});
  train("out", watched + Words{"--predict", "rows.safetensors"});
  EXPECT_THAT(events_in("watch-0.txt"), ElementsAre("start 0", "end 0"));
}

TEST_F(Loop, MicroBatchesOfOneAndNineTokensGiveTheGradientOfTheTen) {
  const Words tokens = set({"train_dataset.args={ size = 2, target = 'tokens' }",
                            "model.args.outputs=[3, 10]", "validation_dataset=false"});
  train("together", tokens + set({"train_dataset.dataloader.global_batch_size=2"}));
  train("in turn", tokens + set({"train_dataset.dataloader.global_batch_size=1",
                                 "trainer.train.accumulation_steps=2"}));
  train("on two ranks",
        tokens + set({"train_dataset.dataloader.global_batch_size=2"}) + Words{"-W", "2"});
  for (const char* run : {"in turn", "on two ranks"}) {
    EXPECT_LT(largest_difference(weights("together"), weights(run)), 1e-7) << run;
    EXPECT_NEAR(metrics(run, "train").at(0)["loss"], metrics("together", "train").at(0)["loss"],
                1e-6);
  }
}

TEST_F(Loop, FiveBatchesAtAccumulationTwoMakeThreeUpdates) {
  train("accumulated",
        set({"train_dataset.args.size=19", "train_dataset.dataloader.global_batch_size=4",
             "trainer.train.accumulation_steps=2"}));
  train("plain", set({"train_dataset.args.size=19"}));
  EXPECT_THAT(column(metrics("accumulated", "train"), "samples"), ElementsAre(8, 16, 19));
  EXPECT_LT(largest_difference(weights("accumulated"), weights("plain")), 1e-7);
}

TEST_F(Loop, ABatchWithNothingToCountIsNoErrorAndNoUpdate) {
  const Words ignored =
      set({"train_dataset.args={ size = 1, target = 'tokens' }", "model.args.outputs=[3, 10]",
           "validation_dataset=false", "optimizer.args.weight_decay=0.5"});
  write("base.toml", read("base.toml") + "[loss_function.args]\nweight = [0, 1, 1]\n");
  train("run", ignored);
  train("still", ignored + set({"optimizer.args.lr=0"}));
  EXPECT_EQ(largest_difference(weights("run"), weights("still")), 0);
}

TEST_F(Loop, Bf16LearnsInFlatMemory) {
  train("run", set({"meta.precision=bf16",
                    "model.args={ hidden_size = 256, tied = true, init = 'random' }",
                    "trainer.train={ max_steps = 200, log_interval = 20 }",
                    "train_dataset.args.size=1600", "callbacks.memory.path=probe.Reporter"}));
  const auto lines = metrics("run", "train");
  ASSERT_EQ(lines.size(), 10);
  EXPECT_EQ(lines.front()["output_bytes"], 2);
  EXPECT_LT(lines.back()["loss"].get<double>(), lines.front()["loss"].get<double>() / 2);
  // Keeping each step's cast weights would add 23 MB.
  EXPECT_LT(lines.back()["resident_mb"].get<double>() - lines[1]["resident_mb"].get<double>(), 3);
  EXPECT_EQ(weights("run").at("first.weight").scalar_type(), at::kFloat);
}

TEST_F(Loop, Fp16ScalesItsLossAndResumesTheScale) {
  const Words flags =
      Words{"-W", "2"} +
      set({"meta.precision=fp16",
           "trainer.train={ epochs = 8, initial_loss_scale = 16777216, loss_scale_interval = 4 }"});
  train("whole", flags);
  const auto lines = metrics("whole", "train");
  EXPECT_EQ(lines.front()["output_bytes"], 2);
  EXPECT_FALSE(lines.front().contains("grad_norm"));
  // It halves after a step that overflowed, and doubles after four that did not.
  double scale = 0x1p24;
  int doublings = 0;
  for (int good = 0; const Json& line : lines) {
    ASSERT_EQ(line["loss_scale"], scale) << line;
    good = line.contains("grad_norm") ? good + 1 : 0;
    if (good == 0) {
      scale /= 2;
    } else if (good % 4 == 0) {
      scale *= 2;
      ++doublings;
    }
  }
  EXPECT_GT(doublings, 0);
  EXPECT_EQ(summary("whole")["skipped_steps"], 0);

  failure(1, "broken", flags + fault("step = 17, action = 'kill'"));
  train("broken", flags + Words{"-R"});
  EXPECT_EQ(column(metrics("broken", "train"), "loss_scale"), column(lines, "loss_scale"));
  EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);
}

TEST_F(Loop, Fp16TakesTheStepsOfFp32AndStillStopsAtANan) {
  const Words flags =
      set({"trainer.train={ clip_grad_norm_value = 0.3, initial_loss_scale = 1024 }"});
  train("exact", flags);
  for (const std::string optimizer : {"std.SGD", "probe.PlainSgd"}) {
    train(optimizer, flags +
                         set({"meta.precision=fp16",
                              "optimizer={ inherit = false, path = '" + optimizer + "' }"}) +
                         (optimizer == "std.SGD" ? set({"optimizer.lr=0.1"}) : Words{}));
    EXPECT_LT(largest_difference(weights("exact"), weights(optimizer)), 1e-3);
  }
  EXPECT_THAT(
      failure(1, "poisoned", set({"meta.precision=fp16"}) + fault("step = 1, action = 'poison'")),
      has("step 2: the loss is not finite"));
}

TEST_F(Loop, ConvolutionsRunChannelsLastWithTheSameResult) {
  const Words conv =
      set({"model.path=probe.Conv", "optimizer.path=std.Adam", "optimizer.args.lr=0.01"});
  train("plain", conv + set({"meta.channels_last=false"}));
  EXPECT_EQ(train("tuned", conv + Words{"-W", "2"}).err, "");
  EXPECT_EQ(metrics("plain", "train").at(0)["channels_last"], 0);
  EXPECT_EQ(metrics("tuned", "train").at(0)["channels_last"], 1);
  EXPECT_LT(largest_difference(weights("plain"), weights("tuned")), 1e-5);

  EXPECT_THAT(train("view", conv + set({"model.args.view=true"})).err,
              has("view() cannot take channels-last"));
  EXPECT_EQ(largest_difference(weights("plain"), weights("view")), 0);
}

TEST_F(Loop, TheUsualLayoutOutlastsARestartAndLeavesNoProfilerRunning) {
  const Words viewing = Words{"-W", "2"} + set({"model={ path = 'probe.Conv', args.view = true }",
                                                "trainer.train.epochs=2"});
  train("plain", viewing + set({"meta.channels_last=false"}));
  const std::string err =
      train("run", viewing + Words{"--max-restarts", "1"} +
                       fault("step = 5, action = 'kill', once = true") +
                       set({"callbacks.trace={ path = 'std.Profiler', args.first_step = 1 }"}))
          .err;
  EXPECT_THAT(err, has("cannot take channels-last", "restart 1 of 1"));
  EXPECT_EQ(err.find("cannot take channels-last"), err.rfind("cannot take channels-last"));
  EXPECT_EQ(largest_difference(weights("plain"), weights("run")), 0);
}

TEST_F(Loop, AFaultInValidationDoesNotCostTheTrainingBeforeIt) {
  const Words flags = Words{"-W", "2"} + set({"trainer.train.epochs=2"});
  train("unbroken", flags);
  failure(1, "run", flags + set({"validation_dataset.args.crash_at=9"}));
  EXPECT_THAT(train("run", flags + Words{"-R"}).out, has("resuming from run/checkpoints/step-3"));
  EXPECT_EQ(largest_difference(weights("unbroken"), weights("run")), 0);
  EXPECT_THAT(column(metrics("run", "validation"), "step"), ElementsAre(3, 6));
  // What a model logs while it is scored belongs to the validation.
  EXPECT_EQ(metrics("run", "validation").at(0)["output_bytes"], 4);
}

TEST_F(Loop, AWrongMonitorIsReportedWithTheRunSaved) {
  const Words keys = set({"trainer.validation={ monitor = 'f1', save_max_metric_score = true }",
                          "trainer.train.epochs=2", "metrics.accuracy.path=std.Accuracy"});
  EXPECT_THAT(failure(1, "run", keys), has("no score \"f1\"", "accuracy, loss"));
  train("run", keys + set({"trainer.validation.monitor=accuracy"}) + Words{"-R"});
  EXPECT_THAT(column(metrics("run", "validation"), "step"), ElementsAre(3, 6));
}

using RunFolder = EndToEnd;

TEST_F(RunFolder, IsNeverOverwritten) {
  train("run");
  const std::string before = read("run/metrics.jsonl");
  EXPECT_THAT(failure(2, "run", {}), has("already holds a run", "-R", "-o"));
  EXPECT_THAT(failure(2, "run", {"-V"}), has("already holds a run"));
  EXPECT_EQ(read("run/metrics.jsonl"), before);
  write("mine/config.toml", "# my own notes");
  EXPECT_THAT(failure(2, "mine", {}), has("config.toml would be overwritten"));
  EXPECT_THAT(failure(2, "mine", {"-R"}), has("no run to resume"));
  EXPECT_THAT(failure(2, "base.toml/run", {}), has("cannot make the folder"));
}

TEST_F(RunFolder, IsNeverUsedByTwoLiveRuns) {
  const Process first(
      command(Words{"-C", "base.toml", "-o", "run"} + fault("step = 1, action = 'hang'")));
  ASSERT_TRUE(eventually([] { return fs::exists("run/hang-1"); }));
  EXPECT_THAT(failure(2, "run", {"-R"}), has("in use by a run that is still going"));
}

}  // namespace
}  // namespace trainer::test

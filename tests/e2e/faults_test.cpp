#include <csignal>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using namespace std::chrono_literals;

class Faults : public EndToEnd {
 protected:
  /// Two ranks that train until they are stopped, with no checkpoint of their own accord.
  static Words endless() {
    return Words{"-C", "base.toml", "-o", "run", "-W", "2"} +
           set({"train_dataset.args.size=100000000"});
  }
  static bool is_training() {
    return eventually(
        [] { return fs::exists("run/metrics.jsonl") && fs::file_size("run/metrics.jsonl") > 0; });
  }
  static bool all_finite(const TensorMap& tensors) {
    return std::ranges::all_of(tensors, [](const auto& entry) {
      return entry.second.isfinite().all().template item<bool>();
    });
  }
  /// Sample 21 is in the third batch, on the second of two ranks.
  static Words nan_on_rank_1() {
    return Words{"-W", "2"} +
           set({"train_dataset.args={ size = 40, nan_at = [21] }",
                "train_dataset.dataloader.shuffle=false", "model.args.batch_norm=true",
                "trainer.train.save_checkpoint_steps=1"});
  }
};

TEST_F(Faults, ADeadRankEndsTheJobWithinFiveSecondsAndIsNamed) {
  Process job(command(endless()));
  ASSERT_TRUE(is_training());
  const std::vector<pid_t> ranks = job.children();
  ASSERT_EQ(ranks.size(), 2);
  ::kill(ranks[1], SIGKILL);
  EXPECT_TRUE(eventually([&] { return !is_running(job.pid()); }, 5s));
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(has("error: rank 1 died", "signal 9"), Not(has("rank 0"))));
  EXPECT_FALSE(is_running(ranks[0]));
  EXPECT_EQ(summary("run")["status"], "failed");
  EXPECT_THAT(summary("run")["error"].get<std::string>(), has("rank 1 died"));
}

TEST_F(Faults, ACrashOrAnExitIsBlamedOnItsComponent) {
  EXPECT_EQ(
      failure(1, "crash", Words{"-W", "3"} + fault("rank = 2, step = 2, action = 'segv'")),
      "error: rank 2 died in [callbacks.fault] probe.Fault of signal 11 (Segmentation fault)\n");
  EXPECT_EQ(failure(1, "exit", Words{"-W", "2"} + fault("rank = 0, step = 2, action = 'exit'")),
            "error: rank 0 exited in [callbacks.fault] probe.Fault with status 0\n");
}

TEST_F(Faults, OverGlooTheRankThatFailedFirstIsNamed) {
  EXPECT_THAT(
      failure(1, "run",
              Words{"-W", "3", "-d", "gloo"} + fault("rank = 2, step = 2, action = 'throw'")),
      AllOf(has("error: rank 2", "the probe struck"), Not(has("rank 0"))));
}

TEST_F(Faults, KillingTheLauncherLeavesNoRank) {
  const Process job(command(endless()));
  ASSERT_TRUE(is_training());
  const std::vector<pid_t> ranks = job.children();
  ASSERT_EQ(ranks.size(), 2);
  ::kill(job.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(ranks, is_running); }, 5s));
}

TEST_F(Faults, AStuckRankIsNamedAfterTheTimeout) {
  const Words flags = Words{"-W", "3"} + set({"meta.timeout=5"});
  EXPECT_THAT(failure(1, "hangs", flags + fault("rank = 1, step = 2, action = 'hang'")),
              has("error: rank 1 is stuck in [callbacks.fault] probe.Fault: no progress for 5 s",
                  "meta.timeout"));
  EXPECT_THAT(failure(1, "suspended", flags + fault("rank = 2, step = 2, action = 'suspend'")),
              has("error: rank 2 is stuck", "suspended"));
  EXPECT_THAT(failure(2, "early", flags + fault("rank = 1, at = 'construction', action = 'hang'")),
              has("error: rank 1 is stuck in [callbacks.fault]"));
}

TEST_F(Faults, SignalsToTheLauncherSaveAndStop) {
  for (const int signal : {SIGTERM, SIGINT}) {
    fs::remove_all("run");
    Process job(command(endless()));
    ASSERT_TRUE(is_training());
    ::kill(job.pid(), signal);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 128 + signal) << outcome;
    const std::string last = "step-" + metrics("run", "train").back()["step"].dump();
    EXPECT_THAT(checkpoints("run"), ElementsAre("latest", last));
  }
}

TEST_F(Faults, Sigusr1SavesAndGoesOn) {
  const Process job(command(endless()));
  ASSERT_TRUE(is_training());
  ::kill(job.pid(), SIGUSR1);
  ASSERT_TRUE(eventually([] { return fs::exists("run/checkpoints/latest"); }));
  const auto size = fs::file_size("run/metrics.jsonl");
  EXPECT_TRUE(eventually([&] { return fs::file_size("run/metrics.jsonl") > size + 1000; }));
  EXPECT_EQ(checkpoints("run").size(), 2);
}

TEST_F(Faults, ASecondInterruptEndsAJobThatCannotSave) {
  Process job(command(endless() + fault("step = 1, action = 'hang'")));
  ASSERT_TRUE(eventually([] { return fs::exists("run/hang-1"); }));
  EXPECT_TRUE(eventually([&] { return ::kill(job.pid(), SIGINT) == 0 && !is_running(job.pid()); }));
  EXPECT_EQ(job.wait().status, 128 + SIGINT);
}

TEST_F(Faults, AStopOrASignalOnOneRankStopsAllAtOneStep) {
  const Words flags =
      Words{"-W", "3"} + set({"train_dataset.args.size=800", "callbacks.watch.path=probe.Watch"});
  train("stop", flags + fault("rank = 2, step = 4, action = 'stop'"));
  EXPECT_THAT(checkpoints("stop"), ElementsAre("best", "latest", "step-5"));
  EXPECT_THAT(summary("stop")["stop_reason"].get<std::string>(), has("the probe has seen enough"));
  failure(128 + SIGTERM, "signal", flags + fault("rank = 1, step = 4, action = 'sigterm'"));
  EXPECT_THAT(checkpoints("signal"), ElementsAre("latest", "step-5"));
  for (const fs::path run : {"stop", "signal"}) {
    EXPECT_EQ(read(run / "watch-1.txt"), read(run / "watch-0.txt"));
    EXPECT_EQ(read(run / "watch-2.txt"), read(run / "watch-0.txt"));
    EXPECT_TRUE(all_finite(weights(run)));
  }
}

TEST_F(Faults, ANanOnOneRankStopsAllAndNamesItsSample) {
  EXPECT_THAT(failure(1, "run", nan_on_rank_1() + Words{"--max-restarts", "3"}),
              AllOf(has("error: step 3: the loss is not finite", "sample 21 on rank 1"),
                    Not(has("restart"))));
  EXPECT_THAT(checkpoints("run"), ElementsAre("latest", "step-1", "step-2"));
  EXPECT_TRUE(all_finite(weights("run")));
}

TEST_F(Faults, ASkippedNanReachesNoWeightBufferOrOptimizerState) {
  for (const std::string optimizer :
       {"path = 'std.AdamW'", "path = 'std.SGD', args.momentum = 0.9", "path = 'probe.PlainSgd'"}) {
    fs::remove_all("run");
    const Outcome outcome =
        train("run", nan_on_rank_1() +
                         set({"trainer.train={ on_non_finite = 'skip', keep_checkpoints = 9 }",
                              "optimizer={ inherit = false, " + optimizer + " }"}));
    EXPECT_THAT(outcome.err, has("warning: step 3", "sample 21", "skipped"));
    for (const std::string file : {"/model.safetensors", "/state/optimizer.safetensors"}) {
      EXPECT_TRUE(read("run/checkpoints/step-2" + file) == read("run/checkpoints/step-3" + file))
          << optimizer << file;
    }
    EXPECT_TRUE(all_finite(weights("run")));
    EXPECT_EQ(summary("run")["steps"], 5);
    EXPECT_EQ(summary("run")["skipped_steps"], 1);
  }
}

TEST_F(Faults, SkippingGivesUpWhenNoStepIsFinite) {
  EXPECT_THAT(
      failure(1, "run",
              set({"train_dataset.args={ size = 1, nan_at = [0] }", "validation_dataset=false",
                   "trainer.train={ on_non_finite = 'skip', epochs = 999, save_checkpoint_interval "
                   "= false }"})),
      has("100 such steps in a row"));
}

TEST_F(Faults, WeightsThatOverflowedAreNotSaved) {
  EXPECT_THAT(
      failure(1, "run", set({"trainer.train.epochs=2"}) + fault("step = 6, action = 'poison'")),
      has("step 6 was not saved", "first.weight is no longer finite"));
  EXPECT_THAT(checkpoints("run"), ElementsAre("best", "latest", "step-3"));
}

TEST_F(Faults, AFileSizeLimitIsAnErrorAndTheLastCheckpointStaysWhole) {
  const Words flags =
      set({"model.args.hidden_size=10000", "trainer.train={ epochs = 2, keep_checkpoints = 1 }"});
  // On clusters, the checkpoints are often a link to another disk.
  fs::create_directories("run");
  fs::create_directories("scratch");
  fs::create_directory_symlink("../scratch", "run/checkpoints");
  EXPECT_THAT(failure(1, "run", flags + fault("step = 6, action = 'limit_files'")),
              has("step 6 was not saved", "File too large"));
  EXPECT_THAT(checkpoints("run"), ElementsAre("best", "latest", "step-3"));
  EXPECT_THAT(train("run", flags + Words{"-R"}).out, has("resuming from run/checkpoints/step-3"));
}

TEST_F(Faults, AFullDiskIsAnErrorAndTheLastCheckpointStaysWhole) {
  // A disk of 1 MB, seen only by this script. It holds one checkpoint of 640 kB, and not two.
  const Words isolated = {"unshare", "--map-root-user", "--mount", "sh", "-c"};
  const std::string mount = "mount -t tmpfs -o size=1m none disk";
  fs::create_directory("disk");
  if (Process(isolated + Words{mount}).wait().status != 0) {
    GTEST_SKIP() << "this system does not let users mount a tmpfs";
  }
  const Words flags =
      set({"model.args.hidden_size=20000", "validation_dataset=false", "trainer.train.epochs=2"});
  const Outcome outcome =
      Process(isolated +
              Words{mount + R"( && env "$@"; status=$?; cp -a disk/run run; exit $status)", "sh"} +
              command(Words{"-C", "base.toml", "-o", "disk/run"} + flags))
          .wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, has("step 6 was not saved", "No space left on device"));
  EXPECT_THAT(train("run", flags + Words{"-R"}).out, has("resuming from run/checkpoints/step-3"));
}

}  // namespace
}  // namespace trainer::test

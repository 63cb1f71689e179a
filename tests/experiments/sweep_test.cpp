#include <csignal>

#include "tests/simulated/fixture.h"

namespace trainer::test {
namespace {

class Sweep : public EndToEnd {
 protected:
  static Words eight() {
    return Words{"--sweep", "optimizer.lr=[0.1, 0.01]", "meta.seed=[1, 2]", "--sweep",
                 "optimizer.args.momentum=[0, 0.9]"} +
           set({"trainer.train.epochs=40", "trainer.train.save_checkpoint_interval=10"});
  }

  static Words folders_in(const fs::path& folder) {
    Words names;
    for (const auto& entry : fs::directory_iterator(folder)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }
};

TEST_F(Sweep, KilledMidwayAndStartedAgainEndsWithTheWeightsOfAnUnbrokenOne) {
  train("unbroken", eight());
  const Words runs = folders_in("unbroken");
  ASSERT_EQ(runs.size(), 8);
  const Words again = Words{"-C", "base.toml", "-o", "broken", "--jobs", "2"} + eight();
  for (const auto& [signal, run] :
       {std::pair{SIGKILL, "lr=0.1,momentum=0,seed=2"}, {SIGTERM, "lr=0.01,momentum=0,seed=1"}}) {
    Process sweep(command(again));
    const fs::path saved = fs::path("broken") / run / "checkpoints/latest";
    ASSERT_TRUE(eventually([&] { return fs::exists(saved); }));
    const std::vector<pid_t> trials = sweep.children();
    ::kill(sweep.pid(), signal);
    EXPECT_EQ(sweep.wait().status, signal == SIGKILL ? -SIGKILL : 128 + SIGTERM);
    EXPECT_TRUE(eventually([&] { return std::ranges::none_of(trials, is_running); }));
    EXPECT_LT(folders_in("broken").size(), 8);
  }
  ASSERT_EQ(trainer(again).status, 0);
  ASSERT_EQ(folders_in("broken"), runs);
  for (const std::string& run : runs) {
    EXPECT_EQ(largest_difference(weights("broken/" + run), weights("unbroken/" + run)), 0) << run;
    EXPECT_EQ(column(metrics("broken/" + run, "train"), "loss"),
              column(metrics("unbroken/" + run, "train"), "loss"));
  }
  EXPECT_THAT(trainer(again).out, has("8 trials in broken, 0 to run"));
}

TEST_F(Sweep, ATrialIsTheRunThatItsSettingsGive) {
  const Words sample = {"--sweep", "optimizer.lr={log_uniform=[1e-3, 1]}", "--trials", "3", "-W",
                        "2"};
  train("all", sample);
  train("array", sample + Words{"--trial", "2"});
  const Words one = folders_in("array");
  ASSERT_EQ(one.size(), 1);
  train("alone", Words{"-W", "2"} + set({"optimizer." + one[0]}));
  EXPECT_EQ(largest_difference(weights("alone"), weights("array/" + one[0])), 0);
  EXPECT_EQ(largest_difference(weights("alone"), weights("all/" + one[0])), 0);
  EXPECT_THAT(failure(2, "array", sample + Words{"--trial", "3"}), has("the trials 0 to 2"));
}

TEST_F(Sweep, AMistakeInTheLastCombinationKeepsTheFirstFromStarting) {
  EXPECT_THAT(failure(2, "sweep", {"--sweep", "optimizer.lr=[0.1, 0.2, -1]"}),
              has("trial 2 (lr=-1) cannot run, so no trial was started", "at least 0"));
  EXPECT_THAT(failure(2, "sweep", {"--sweep", "optimizer.args.momentun=[0]"}), has("did you mean"));
  EXPECT_THAT(train("sweep", {"--sweep", "optimizer.lr=[0.1, 0.2]", "--dry-run"}).out,
              has("trial 1 (lr=0.2): finished"));
  EXPECT_FALSE(fs::exists("sweep"));
}

TEST_F(Sweep, OneFailureDoesNotEndTheOthersAndIsTriedAgain) {
  const Words flags =
      fault("step = 2, once = true") +
      Words{"--sweep", "callbacks.fault.args.action=[segv, throw, sigusr1]", "--jobs", "2"};
  const Outcome first = attempt("sweep", flags);
  EXPECT_EQ(first.status, 1) << first;
  EXPECT_THAT(first.err,
              has("trial 0: error: rank 0 died in [callbacks.fault]", "2 of 3 trials failed"));
  EXPECT_EQ(summary("sweep/action=sigusr1")["status"], "completed");
  EXPECT_THAT(train("sweep", flags).out, has("3 trials in sweep, 2 to run"));
  EXPECT_EQ(summary("sweep/action=segv")["status"], "completed");
}

TEST_F(Sweep, GrowsButNeverMixesSettings) {
  train("sweep", {"--sweep", "optimizer.lr=[0.1]"});
  const std::string config = read("sweep/lr=0.1/config.toml");
  const Words wider = {"--sweep", "optimizer.lr=[0.2, 0.1]"};
  for (const std::string change : {"optimizer.args.momentum=0.5", "trainer.train.epochs=2",
                                   "meta.preloaded_model_path=sweep/lr=0.1"}) {
    EXPECT_THAT(failure(2, "sweep", wider + set({change})),
                has("sweep/lr=0.1 has a run with other settings",
                    change.substr(0, change.find('=')) + " was"));
  }
  EXPECT_THAT(train("sweep", wider + set({"meta.description=more"})).out, has("1 to run"));
  EXPECT_EQ(read("sweep/lr=0.1/config.toml"), config);
  EXPECT_THAT(train("sweep", wider + Words{"-R"}).out, has("2 to run"));
  EXPECT_EQ(summary("sweep/lr=0.1")["steps"], 3);
  EXPECT_THAT(failure(2, "sweep/lr=0.1", wider), has("is a run's folder"));
}

TEST_F(Sweep, TakesAFileThatHasMovedButNotAnother) {
  train("start");
  const auto from = [](const std::string& file) {
    return Words{"--sweep", "meta.seed=[1]", "-P", file};
  };
  write("a/w.safetensors", read("start/checkpoints/latest/model.safetensors"));
  train("sweep", from("a/w.safetensors"));
  fs::copy("a", "b");
  EXPECT_THAT(failure(2, "sweep", from("b/w.safetensors")), has("meta.preloaded_model_path was"));
  fs::remove_all("a");
  EXPECT_THAT(train("sweep", from("b/w.safetensors")).out, has("0 to run"));
}

TEST_F(Sweep, AKeyThatIsOverriddenIsRefused) {
  EXPECT_THAT(
      failure(2, "sweep", {"--sweep", "optimizer.lr=[0.1, 0.2]", "optimizer.args.lr=[0.5]"}),
      has("its config is that of trial 0"));
}

TEST_F(Sweep, MaxSecondsLimitsTheWholeCommand) {
  const Outcome outcome =
      train("sweep", Words{"--sweep", "meta.seed=[1, 2, 3]"} +
                         set({"trainer.train.epochs=1000000", "trainer.train.max_seconds=2"}));
  EXPECT_THAT(folders_in("sweep"), ElementsAre("seed=1"));
  EXPECT_THAT(outcome.out,
              AllOf(has("to finish 3 trials, run the same command again"), Not(has("-R"))));
}

TEST_F(Sweep, TrialsSideBySideShareTheCores) {
  const auto threads = [](const std::string& jobs) {
    const Outcome outcome =
        script("env -u OMP_NUM_THREADS trainer -C base.toml --sweep 'meta.seed=[1, 2]' -o " + jobs +
               " --jobs " + jobs);
    EXPECT_EQ(outcome.status, 0) << outcome;
    const std::string log = read(jobs + "/seed=2/logs/rank0.log");
    return std::stoi(log.substr(log.find("CPU, with ") + 10));
  };
  EXPECT_EQ(threads("2"), std::max(threads("1") / 2, 1));
}

using SweepOnGpus = WithSimulatedGpu;

TEST_F(SweepOnGpus, EachJobHasAGpuOfItsOwn) {
  simulate("sweep", {"--sweep", "meta.seed=[1, 2, 3]", "--jobs", "2", "--gpu", "1,3"},
           {"SIMULATED_GPUS=4"});
  EXPECT_EQ(summary("sweep/seed=3")["world_size"], 1);
  for (const int gpu : {0, 1, 2, 3}) {
    EXPECT_EQ(fs::exists(c10::str("simulated-", gpu, ".log")), gpu % 2 == 1) << gpu;
  }
}

using OnValidation = WithPython;

TEST_F(OnValidation, GetsEachOneAndCanStopTheRun) {
  write("follow.py", R"(
import trainer_cpp

def prune(row):
    if row["epoch"] == 3:
        raise LookupError

rows = []
trainer_cpp.train("base.toml", "whole", {"trainer.train.epochs": 4}, on_validation=rows.append)
assert [row["step"] for row in rows] == [3, 6, 9, 12], rows
trainer_cpp.train("base.toml", "pruned", {"trainer.train.epochs": 10**8}, on_validation=prune)
)");
  EXPECT_THAT(script("python follow.py", with_python()).err, has("LookupError"));
  EXPECT_EQ(summary("pruned")["status"], "interrupted");
}

}  // namespace
}  // namespace trainer::test

// A run holds its folder, and not the folder's name.

#include <csignal>

#include "core/log/run_folder.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Ownership : public EndToEnd {
 protected:
  /// A run that goes on until it is stopped, and saves only when asked.
  static Words endless(const Words& flags = {}) {
    return command(Words{"-C", "base.toml", "-o", "run"} + flags +
                   set({"validation_dataset=false", "trainer.train.max_steps=1000000000",
                        "trainer.train={ log_interval = 50, save_checkpoint_interval = false }"}));
  }

  static bool is_training() {
    return eventually([] { return core::has_content("run/metrics.jsonl"); });
  }

  static std::map<std::string, std::string> contents(const fs::path& folder) {
    std::map<std::string, std::string> all;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      all[entry.path()] = entry.is_regular_file() ? read(entry) : "";
    }
    return all;
  }
};

TEST_F(Ownership, ALiveRunFollowsItsFolderAndLeavesItsSuccessorAlone) {
  Process first(endless({"-W", "2"}));
  ASSERT_TRUE(is_training());
  fs::rename("run", "moved");
  train("run", set({"trainer.train.epochs=2"}));
  const auto second = contents("run");
  ::kill(first.pid(), SIGUSR2);
  const Outcome outcome = first.wait();
  EXPECT_EQ(outcome.status, 128 + SIGUSR2);
  EXPECT_THAT(outcome.out, AllOf(has("moved/checkpoints/latest"), Not(has("/proc/"))));
  EXPECT_EQ(contents("run"), second);
  EXPECT_EQ(summary("moved")["status"], "interrupted");
  EXPECT_FALSE(weights("moved").empty());
}

TEST_F(Ownership, ARunWhoseFolderWasDeletedSaysSoAndLeavesItsSuccessorAlone) {
  Process first(endless({"--max-restarts", "1"}));
  ASSERT_TRUE(is_training());
  fs::remove_all("run");
  train("run");
  const auto second = contents("run");
  ::kill(first.pid(), SIGUSR1);
  const Outcome outcome = first.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(has("the run folder was deleted"), Not(has("/proc/"))));
  EXPECT_EQ(contents("run"), second);
}

TEST_F(Ownership, DeletingTheLockFileLetsNoSecondRunIn) {
  const Process first(endless());
  ASSERT_TRUE(is_training());
  fs::remove("run/.lock");
  EXPECT_THAT(failure(2, "run", {"--resume-if-exists"}), has("still going"));
}

TEST_F(Ownership, CopiesByOrdinaryToolsResumeAndLeaveTheOriginalAlone) {
  const Words longer = set({"trainer.train.epochs=3"});
  train("unbroken", longer);
  train("run");
  const auto original = contents("run");
  for (const std::string copy :
       {"cp -al run copy", "cp -rL run copy", "mkdir copy; cp -r run/* copy",
        "cp -a run copy; find copy -type l -delete",
        "cp -a run copy; cd copy/checkpoints; rm best latest; echo step-3 | tee best >latest"}) {
    SCOPED_TRACE(copy);
    fs::remove_all("copy");
    ASSERT_EQ(script(copy).status, 0);
    EXPECT_EQ(largest_difference(weights("copy"), weights("run")), 0);
    EXPECT_EQ(largest_difference(weights("copy/checkpoints/best/"), weights("run")), 0);
    train("copy", longer + Words{"-R"});
    EXPECT_EQ(largest_difference(weights("copy"), weights("unbroken")), 0);
    EXPECT_EQ(contents("run"), original);
  }
}

TEST_F(Ownership, OneCommandLineStartsResumesAndLeavesAFinishedRunAlone) {
  train("first");
  const Words flags = Words{"-P", "first"} + set({"trainer.train.epochs=3"});
  train("unbroken", flags);
  const Words line = flags + Words{"--resume-if-exists"} + fault("step = 4, action = 'sigterm'");
  failure(128 + SIGTERM, "run", line);
  EXPECT_THAT(train("run", line).out, has("resuming from run/checkpoints/step-4"));
  const std::string history = read("run/metrics.jsonl");
  train("run", line);
  EXPECT_EQ(read("run/metrics.jsonl"), history);
  EXPECT_EQ(largest_difference(weights("run"), weights("unbroken")), 0);

  train("scores", {"-V", "-P", "first"});
  EXPECT_THAT(failure(2, "scores", line), has("already holds a run"));
}

TEST_F(Ownership, ARestartWaitsForTheRunThatIsStillSaving) {
  Process first(endless());
  ASSERT_TRUE(is_training());
  const pid_t rank = first.children().at(0);
  ::kill(rank, SIGSTOP);
  ::kill(first.pid(), SIGTERM);
  ASSERT_TRUE(eventually([] { return summary("run")["status"] == "interrupted"; }));
  Process second(endless({"-R"}) + set({"trainer.train.max_steps=1"}));
  EXPECT_FALSE(eventually([&] { return !is_running(second.pid()); }, std::chrono::seconds(5)));
  ::kill(rank, SIGCONT);
  EXPECT_EQ(first.wait().status, 128 + SIGTERM);
  const Outcome outcome = second.wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("resuming from"));
}

}  // namespace
}  // namespace trainer::test

#include <csignal>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using NoFork = EndToEnd;

TEST_F(NoFork, TrainsStopsAndResumesAsAForkedRankDoes) {
  const Words epochs = set({"trainer.train.epochs=3"});
  train("forked", epochs);
  const Words flags = epochs + Words{"--no-fork"};
  failure(128 + SIGTERM, "run", flags + fault("step = 4, action = 'sigterm'"));
  EXPECT_EQ(summary("run")["status"], "interrupted");
  train("run", flags + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("forked"), weights("run")), 0);
}

TEST_F(NoFork, ReportsErrorsWithTheUsualExitStatus) {
  EXPECT_THAT(failure(2, "typo", {"--no-fork", "--set", "model.args.nothing=1"}), has("nothing"));
  EXPECT_THAT(failure(1, "run", Words{"--no-fork"} + set({"train_dataset.args.throw_at=3"})),
              has("sample 3"));
  EXPECT_EQ(summary("run")["status"], "failed");
  EXPECT_THAT(failure(2, "two", {"--no-fork", "-W", "2"}), has("runs one rank", "-W 1"));
  EXPECT_THAT(failure(2, "again", {"--no-fork", "--max-restarts", "1"}), has("--no-fork"));
}

TEST_F(NoFork, APluginRunsInTheProcessThatWasStarted) {
  // A forked rank's crash would be caught by the supervisor, which then ends with status 1.
  const Outcome outcome = script(
      "trainer -C base.toml --no-fork --set train_dataset.args.crash_at=3 >/dev/null || echo $?");
  EXPECT_EQ(outcome.out, std::to_string(128 + SIGSEGV) + "\n");
}

}  // namespace
}  // namespace trainer::test

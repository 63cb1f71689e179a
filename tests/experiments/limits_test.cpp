#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using MaxSeconds = EndToEnd;

TEST_F(MaxSeconds, AllRanksSaveAndStopInTimeAndAResumeEqualsAnUnbrokenRun) {
  const Words ranks =
      Words{"-W", "2"} + set({"trainer.train.log_interval=50", "train_dataset.args.size=4000"});
  const Outcome outcome =
      train("run", ranks + set({"trainer.train.epochs=100000", "trainer.train.max_seconds=5"}));
  EXPECT_LT(outcome.seconds, 5);
  EXPECT_GT(outcome.seconds, 3);
  EXPECT_THAT(outcome.out, has("saved and stopped by trainer.train.max_seconds", "with -R"));
  EXPECT_EQ(summary("run")["status"], "interrupted");
  const std::int64_t steps = summary("run")["steps"];
  EXPECT_TRUE(fs::exists(c10::str("run/checkpoints/step-", steps)));

  const Words longer = ranks + set({c10::str("trainer.train.max_steps=", steps + 10)});
  train("run", longer + Words{"-R"} + set({"trainer.train.max_seconds=600"}));
  train("unbroken", longer);
  EXPECT_EQ(summary("run")["status"], "completed");
  EXPECT_EQ(largest_difference(weights("run"), weights("unbroken")), 0);
}

TEST_F(MaxSeconds, EvenTheShortestLimitLetsTheRunAdvance) {
  const Words flags = Words{"--resume-if-exists"} +
                      set({"trainer.train.max_seconds=0.001", "validation_dataset=false"});
  for (const int steps : {1, 2, 3}) {
    train("run", flags);
    EXPECT_EQ(summary("run")["steps"], steps);
  }
  EXPECT_EQ(summary("run")["status"], "completed");
}

using FindLr = EndToEnd;

TEST_F(FindLr, SuggestsARateThatBeatsFarLowerAndHigherOnesAndLeavesNoRun) {
  const Words hello = Words{"-C", "hello"} + set({"trainer.train.max_steps=60"});
  const Outcome outcome = trainer(hello + Words{"--find-lr", "-o", "lr.html", "-W", "2"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("1e-7", "learning rate", "*"));
  EXPECT_THAT(read("lr.html"), has("\"suggestion\":0.0"));
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 2);

  const std::string flag = "--set optimizer.lr=";
  const double rate = std::stod(outcome.out.substr(outcome.out.find(flag) + flag.size()));
  const auto loss_with = [&](double factor) {
    const std::string run = c10::str(factor);
    trainer(hello + Words{"-o", run} + set({c10::str("optimizer.lr=", rate * factor)}));
    return summary(run)["scores"]["loss"].get<double>();
  };
  const double loss = loss_with(1);
  EXPECT_LT(loss, loss_with(0.01));
  EXPECT_LT(loss, loss_with(1000));
}

TEST_F(FindLr, SaysWhenItCannotHelp) {
  const Words find = {"-C", "base.toml", "--find-lr"};
  EXPECT_THAT(trainer(find + gan()).err, has("needs a config with one optimizer"));
  EXPECT_THAT(trainer(find + set({"optimizer.args.lr=0"})).err, has("must be above 0"));
  EXPECT_THAT(trainer(find + Words{"-o", "folder"}).err, has("ends in .html"));
}

}  // namespace
}  // namespace trainer::test

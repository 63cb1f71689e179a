#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// Runs each case of tests/oracle/twin.py, and compares every step with PyTorch's.
class AgainstPyTorch : public WithPython {
 protected:
  static void compare(const std::string& group, const Words& flags = {}) {
    const Json cases = python("twin.py", {group});
    ASSERT_FALSE(cases.empty());
    for (const Json& expected : cases) {
      SCOPED_TRACE(expected["keys"].dump());
      fs::remove_all("run");
      train("run", flags + set(expected["keys"].get<Words>()));
      compare_lines("train", expected["train"]);
      compare_lines("validation", expected["validation"]);
      TensorMap theirs;
      const TensorMap ours = weights("run");
      for (const auto& [name, values] : expected["weights"].items()) {
        theirs[name] =
            at::tensor(values.get<std::vector<double>>(), at::kFloat).view_as(ours.at(name));
      }
      EXPECT_LT(largest_difference(ours, theirs), 1e-5);
    }
  }

  static void compare_lines(const std::string& phase, const Json& expected) {
    const std::vector<Json> lines = metrics("run", phase);
    ASSERT_EQ(lines.size(), expected.size());
    for (std::size_t line = 0; line < lines.size(); ++line) {
      for (const auto& [key, value] : expected[line].items()) {
        EXPECT_NEAR(lines[line].at(key), value, key == "lr" ? 1e-12 : 1e-5)
            << key << " in line " << line;
      }
    }
  }
};

TEST_F(AgainstPyTorch, OptimizersClippingAndEma) { compare("optimizers"); }
TEST_F(AgainstPyTorch, Schedules) { compare("schedulers"); }
TEST_F(AgainstPyTorch, LossesAndAccuracy) { compare("losses"); }

TEST_F(AgainstPyTorch, LossesOnThreeRanksWithAccumulation) {
  compare("losses", Words{"-W", "3"} + set({"train_dataset.dataloader.global_batch_size=4",
                                            "trainer.train.accumulation_steps=2"}));
}

TEST_F(AgainstPyTorch, RmsPropAndMuon) { compare("more_optimizers"); }
TEST_F(AgainstPyTorch, OneCycleAndWarmupStableDecay) { compare("more_schedulers"); }

TEST_F(AgainstPyTorch, LabelLossesOnThreeRanksWithAccumulation) {
  compare("label_losses", Words{"-W", "3"} + set({"train_dataset.dataloader.global_batch_size=4",
                                                  "trainer.train.accumulation_steps=2"}));
}

TEST_F(AgainstPyTorch, AGanOnTwoRanksWithOneOptimizerClipped) {
  compare("gan", gan() + Words{"-W", "2"});
}

}  // namespace
}  // namespace trainer::test

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// Plain BatchNorm on one rank is the oracle.
class SyncBatchNorm : public EndToEnd {
 protected:
  static Words with_norm() { return set({"model.args.batch_norm=true", "trainer.train.epochs=3"}); }
  static Words synced(const std::string& ranks) {
    return with_norm() + Words{"-W", ranks} + set({"trainer.train.sync_batch_norm=true"});
  }
};

TEST_F(SyncBatchNorm, LocalBatchesOfThreeAndOneOrFourAndNoneActAsOneOfFour) {
  const auto split = [](const std::string& rows, const std::string& ranks) {
    return tap("std.cross_entropy") +
           set({"train_dataset={ inherit = false, path = 'probe.Uneven', args.rows = " + rows +
                ", dataloader.global_batch_size = " + ranks + " }"});
  };
  train("whole", with_norm() + split("[4]", "1"));
  for (const std::string rows : {"[3, 1]", "[4, 0]"}) {
    train(rows, synced("2") + split(rows, "2"));
    // The weights follow from the gradients, and the statistics are among them.
    EXPECT_LT(largest_difference(weights("whole"), weights(rows)), 1e-5) << rows;
    EXPECT_TRUE(tapped(rows, 2).at("output").slice(0, 0, 3).allclose(
        tapped("whole", 2).at("output").slice(0, 0, 3), 0, 1e-5));
  }
}

TEST_F(SyncBatchNorm, ServesRanksWithOneSampleOrNoneUnderAccumulation) {
  // Each epoch has shares of (2, 1, 1), and ends with (1, 1, 0).
  const Words flags = set({"train_dataset.args.size=14", "model.args.branches=true",
                           "train_dataset.dataloader.global_batch_size=4",
                           "trainer.train={ accumulation_steps = 2, bucket_cap_mb = 0.0001 }"});
  train("whole", with_norm() + flags);
  EXPECT_EQ(train("synced", synced("3") + flags).err, "");
  EXPECT_LT(largest_difference(weights("whole"), weights("synced")), 1e-5);
  EXPECT_EQ(summary("synced")["samples"], 42);
  EXPECT_THAT(
      column(metrics("synced", "train"), "loss"),
      ::testing::Pointwise(::testing::DoubleNear(1e-5), column(metrics("whole", "train"), "loss")));
}

TEST_F(SyncBatchNorm, IsWhatMakesTheDifferenceAndLeavesInstanceNormAlone) {
  const Words flags = set({"model.args.instance_norm=true"});
  train("whole", with_norm() + flags);
  train("synced", synced("2") + flags);
  train("apart", with_norm() + flags + Words{"-W", "2"});
  EXPECT_LT(largest_difference(weights("whole"), weights("synced")), 1e-5);
  EXPECT_GT(largest_difference(weights("whole"), weights("apart")), 1e-2);
}

}  // namespace
}  // namespace trainer::test

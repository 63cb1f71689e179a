#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Ddp : public EndToEnd {
 protected:
  /// Trains on each world size, and expects the weights of one rank.
  static void expect_as_on_one_rank(const Words& flags, const Words& world_sizes = {"2", "3"}) {
    train("1", flags);
    for (const std::string& world_size : world_sizes) {
      EXPECT_EQ(train(world_size, flags + Words{"-W", world_size}).err, "");
      EXPECT_LT(largest_difference(weights("1"), weights(world_size)), 2e-6) << world_size;
    }
  }

  /// The weights before any step: a run at a rate of zero.
  static TensorMap first_weights(const Words& flags) {
    train("still", flags + set({"optimizer.args.lr=0"}));
    return weights("still");
  }
};

TEST_F(Ddp, TwoRanksOfFourEqualOneRankOfEight) {
  const Words flags =
      set({"train_dataset.dataloader.global_batch_size=false", "trainer.train.max_steps=20",
           "optimizer.args.momentum=0.9", "model.args.init=random"});
  train("one", flags + set({"train_dataset.dataloader.batch_size=8"}));
  train("two", flags + set({"train_dataset.dataloader.batch_size=4"}) + Words{"-W", "2"});
  EXPECT_LT(largest_difference(weights("one"), weights("two")), 1e-6);
  EXPECT_GT(largest_difference(weights("one"), first_weights(flags)), 0.1);
  EXPECT_THAT(
      column(metrics("two", "train"), "loss"),
      ::testing::Pointwise(::testing::DoubleNear(1e-6), column(metrics("one", "train"), "loss")));
}

TEST_F(Ddp, UnevenSharesAndRanksWithoutSamplesChangeNothing) {
  expect_as_on_one_rank(set({"train_dataset.args.size=25", "trainer.train.epochs=3",
                             "trainer.train.clip_grad_norm_value=0.3"}));
  EXPECT_EQ(summary("3")["samples"], 75);
}

TEST_F(Ddp, SharedMemoryIsTheDefaultAndSumsAsGlooDoes) {
  // The weights and gradients take several turns in the shared slots, and do not divide by three.
  const Words flags = set({"model.args={ hidden_size = 50001, init = 'by_rank' }",
                           "optimizer.args.lr=1e-5", "callbacks.watch.path=probe.Watch"});
  for (const std::string world_size : {"2", "3"}) {
    const Words ranks = flags + Words{"-W", world_size};
    EXPECT_THAT(train("shm" + world_size, ranks).out, has("joined by shm"));
    EXPECT_THAT(train("gloo" + world_size, ranks + Words{"-d", "gloo"}).out, has("joined by gloo"));
  }
  EXPECT_EQ(largest_difference(weights("shm2"), weights("gloo2")), 0);
  EXPECT_LT(largest_difference(weights("shm3"), weights("gloo3")), 1e-6);
  EXPECT_EQ(read("shm3/watch-2.txt"), read("shm3/watch-0.txt"));
}

TEST_F(Ddp, ManySmallBucketsAndTiedWeightsChangeNothing) {
  expect_as_on_one_rank(set({"model.args.tied=true", "trainer.train.bucket_cap_mb=0.0001",
                             "trainer.train.epochs=3", "trainer.train.accumulation_steps=2"}));
  EXPECT_TRUE(weights("3").at("shared.weight").equal(weights("3").at("shared_again.weight")));
}

TEST_F(Ddp, ABranchUsedOnOneRankIsAveragedAndAnUnusedOneStaysAsItWas) {
  const Words flags =
      set({"model.args.branches=true", "optimizer={ path = 'std.AdamW', args.lr = 0.01 }",
           "train_dataset.dataloader.shuffle=false", "trainer.train.epochs=2",
           "trainer.train.accumulation_steps=2"});
  expect_as_on_one_rank(flags);
  const TensorMap before = first_weights(flags);
  EXPECT_TRUE(weights("2").at("never.weight").equal(before.at("never.weight")));
  EXPECT_FALSE(weights("2").at("rare.weight").equal(before.at("rare.weight")));
}

TEST_F(Ddp, AParameterFrozenOnTheWayStopsChanging) {
  const Words frozen = fault("rank = 0, step = 1, action = 'freeze'") +
                       fault("rank = 1, step = 1, action = 'freeze'", "other");
  expect_as_on_one_rank(frozen, {"2"});
  train("first step", set({"trainer.train.max_steps=1"}));
  EXPECT_TRUE(weights("1").at("first.weight").equal(weights("first step").at("first.weight")));
}

TEST_F(Ddp, WeightsAndBuffersStartAndEndEqualOnAllRanks) {
  train("run",
        Words{"-W", "3"} + set({"model.args={ init = 'by_rank', batch_norm = true, dropout = 0.2 }",
                                "callbacks.watch.path=probe.Watch"}));
  EXPECT_THAT(read("run/watch-0.txt"), has("start 0 ", "end 3 "));
  EXPECT_EQ(read("run/watch-1.txt"), read("run/watch-0.txt"));
  EXPECT_EQ(read("run/watch-2.txt"), read("run/watch-0.txt"));
}

TEST_F(Ddp, BuffersAreCopiedAtEachStepOnRequest) {
  const Words flags = Words{"-W", "2"} + set({"model.args.drift=true"});
  train("own", flags);
  train("copied", flags + set({"trainer.train.broadcast_buffers=true"}));
  const auto own = column(metrics("own", "train"), "loss");
  const auto copied = column(metrics("copied", "train"), "loss");
  EXPECT_EQ(own.at(0), copied.at(0));
  EXPECT_NE(own.at(1), copied.at(1));
}

TEST_F(Ddp, RanksShareTheCores) {
  const auto threads_at = [](int world_size) {
    const std::string out =
        trainer({"-C", "base.toml", "--dry-run", "-W", std::to_string(world_size)},
                {"env", "-u", "OMP_NUM_THREADS"})
            .out;
    return std::stoi(out.substr(out.find(", with ") + 7));
  };
  const int cores = threads_at(1);
  EXPECT_EQ(threads_at(2), std::max(1, cores / 2));
  EXPECT_EQ(threads_at(3), std::max(1, cores / 3));
}

TEST_F(Ddp, TwoJobsRunSideBySide) {
  const Words flags = Words{"-C", "base.toml", "-W", "2", "--set", "trainer.train.epochs=20", "-o"};
  Process first(command(flags + Words{"first"}));
  Process second(command(flags + Words{"second"}));
  EXPECT_EQ(first.wait().status, 0);
  EXPECT_EQ(second.wait().status, 0);
  EXPECT_EQ(largest_difference(weights("first"), weights("second")), 0);
}

}  // namespace
}  // namespace trainer::test

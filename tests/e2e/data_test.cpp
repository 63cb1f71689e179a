#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Data = EndToEnd;

TEST_F(Data, DatasetsThatAreTooSmallAreRefusedBeforeStepOne) {
  EXPECT_THAT(
      failure(2, "run", set({"validation_dataset.args={ size = 0, folder = 'empty clips' }"})),
      has("[validation_dataset] probe.Points has no samples",
          fs::absolute("empty clips").string()));
  EXPECT_THAT(failure(2, "run",
                      Words{"-W", "2"} + set({"train_dataset.args.size=7",
                                              "train_dataset.dataloader.drop_last=true"})),
              has("has 7 samples", "one batch of 8", "drop_last"));
  EXPECT_THAT(
      failure(2, "run", Words{"-W", "2"} + set({"train_dataset.dataloader.global_batch_size=1"})),
      has("idle"));
  EXPECT_FALSE(fs::exists("run/metrics.jsonl"));
  train("run");  // The folder of a run that never began is free.
}

TEST_F(Data, ValidationScoresEachSampleOnceAtAnyWorldSize) {
  const Words keys =
      set({"metrics.index.path=probe.MeanIndex", "validation_dataset.dataloader.batch_size=2"});
  for (const std::string world_size : {"1", "2", "3"}) {
    train(world_size, keys + Words{"-W", world_size, "--set", "validation_dataset.args.size=5"});
    const Json line = metrics(world_size, "validation").at(0);
    EXPECT_EQ(line["samples"], 5);
    EXPECT_EQ(line["index"], 2);
    EXPECT_EQ(line["index/variance"], 2);
    EXPECT_NEAR(line["loss"], metrics("1", "validation").at(0)["loss"], 1e-6);
  }
  train("one", keys + Words{"-W", "2", "--set", "validation_dataset.args.size=1"});
  EXPECT_EQ(metrics("one", "validation").at(0)["samples"], 1);
}

TEST_F(Data, ShardsAreDisjointCompleteNewInEachEpochAndRepeatable) {
  const Words flags = Words{"-W", "2"} + set({"train_dataset.args.size=8",
                                              "train_dataset.dataloader.global_batch_size=4",
                                              "trainer.train.epochs=3", "model.args.record=true"});
  train("first", flags);
  train("again", flags);
  train("reseeded", flags + set({"meta.seed=1"}));
  std::map<int, std::vector<int>> orders;
  for (const std::string file : {"seen-0.jsonl", "seen-1.jsonl"}) {
    EXPECT_EQ(read("first/" + file), read("again/" + file));
    EXPECT_NE(column(read_lines("first/" + file), "index"),
              column(read_lines("reseeded/" + file), "index"));
    for (const Json& seen : read_lines("first/" + file)) {
      orders[seen["epoch"]].push_back(seen["index"]);
    }
  }
  ASSERT_EQ(orders.size(), 3);
  for (const auto& [epoch, order] : orders) {
    EXPECT_THAT(order, ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
    EXPECT_NE(order, orders.at((epoch + 1) % 3));
  }
}

TEST_F(Data, ASamplesRandomnessIgnoresWorkersAndWorldSize) {
  const auto draws = [](int world_size, int workers) {
    const std::string run = c10::str(world_size, "-", workers);
    train(run, Words{"-W", std::to_string(world_size)} +
                   set({"model.args.record=true", "trainer.train.epochs=2",
                        c10::str("train_dataset.dataloader.num_workers=", workers)}));
    std::map<std::pair<int, int>, double> values;
    for (int rank = 0; rank < world_size; ++rank) {
      for (const Json& seen : read_lines(c10::str(run, "/seen-", rank, ".jsonl"))) {
        values[{seen["epoch"], seen["index"]}] = seen["random"];
      }
    }
    return values;
  };
  const auto expected = draws(1, 0);
  EXPECT_EQ(draws(1, 4), expected);
  EXPECT_EQ(draws(3, 2), expected);
  std::set<double> distinct;
  for (const auto& entry : expected) {
    distinct.insert(entry.second);
  }
  EXPECT_EQ(distinct.size(), 48);
}

TEST_F(Data, PreparationRunsOnceBeforeAnyRankReads) {
  // Preparing takes longer than the time-out, which does not apply to it.
  train("run", Words{"-W", "3"} + set({"meta.timeout=6", "train_dataset.path=probe.extra.Prepared",
                                       "train_dataset.args.folder=."}));
  EXPECT_EQ(read("cache"), "by rank 0\n");
}

TEST_F(Data, SamplesOfDifferentShapesNeedTheirOwnCollation) {
  const Words ragged =
      set({"train_dataset.args.ragged=true", "train_dataset.dataloader.shuffle=false"});
  EXPECT_THAT(failure(1, "run", ragged),
              has("samples 0 (", "ragged Float[1]", "ragged Float[2]", "trainer::Collates"));
  train("run", ragged + set({"train_dataset.path=probe.Padded"}));
}

TEST_F(Data, AFaultInALoaderThreadNamesTheDataset) {
  EXPECT_THAT(failure(1, "throws", set({"train_dataset.args.throw_at=5"})),
              has("rank 0: [train_dataset] probe.Points, sample 5: this sample is unreadable"));
  EXPECT_THAT(failure(1, "crashes", set({"train_dataset.args.crash_at=5"})),
              has("rank 0 died in [train_dataset] probe.Points of signal 11"));
}

}  // namespace
}  // namespace trainer::test

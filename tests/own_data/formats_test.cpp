// Files that pandas, NumPy, h5py and webdataset wrote, and scikit-learn's scores.

#include "tests/own_data/fixture.h"

namespace trainer::test {
namespace {

class Formats : public OwnData, public ::testing::WithParamInterface<std::string> {};

void expect_same_tensors(const TensorMap& ours, const TensorMap& theirs) {
  ASSERT_EQ(ours.size(), theirs.size());
  for (const auto& [name, expected] : theirs) {
    const at::Tensor& got = ours.at(name);
    ASSERT_EQ(got.scalar_type(), expected.scalar_type()) << name;
    ASSERT_EQ(got.sizes(), expected.sizes()) << name;
    // Only scaling rounds, and only in the last place of a float.
    EXPECT_TRUE(got.scalar_type() == at::kFloat ? got.allclose(expected, 2e-7, 1e-7)
                                                : got.equal(expected))
        << name << " differs by " << (got - expected).abs().max().item<double>();
  }
}

TEST_P(Formats, GiveTheOraclesValuesOrAClearError) {
  const Json cases = python("own_data.py", {GetParam()});
  ASSERT_FALSE(cases.empty());
  for (const Json& each : cases) {
    SCOPED_TRACE(each["keys"].dump().substr(0, 400));
    fs::remove_all("run");
    const Words flags = set(each["keys"].get<Words>() + Words{"callbacks.dump.path=probe.Dump"});
    if (each.contains("error")) {
      const std::string error = failure(2, "run", flags);
      for (const std::string& part : each["error"].get<Words>()) {
        EXPECT_THAT(error, has(part));
      }
    } else if (train("run", flags).status == 0) {
      expect_same_tensors(weights("run/" + each["set"].get<std::string>() + ".pt"),
                          weights(each["expected"].get<std::string>()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Own, Formats,
                         ::testing::Values("tables", "bad_tables", "arrays", "large_arrays",
                                           "bad_arrays", "shards", "bad_shards", "masks"),
                         [](const auto& group) { return group.param; });

TEST_F(OwnData, PredictedMasksHaveTheImagesSizeAndTheBestClasses) {
  const Words dataset = python("own_data.py", {"masks"})[0]["keys"];
  for (const int outputs : {1, 3, 300}) {
    SCOPED_TRACE(outputs);
    const Words one_logit = {"loss_function.path=std.binary_cross_entropy",
                             "train_dataset.args.num_classes=2",
                             "train_dataset.args.ignore_values=[2, 255]"};
    train("run", set(dataset +
                     Words{c10::str("model={ path = 'vision.UNet', args = { width = 8, depth = 1, "
                                    "num_classes = ",
                                    outputs, " } }"),
                           "loss_function.path=std.cross_entropy", "trainer.path=vision.Segmenter",
                           "trainer.train.epochs=40"} +
                     (outputs == 1 ? one_logit : Words{})));
    const Words predict = {"-P", "run", "--predict", "images/a", "-o"};
    ASSERT_EQ(trainer(predict + Words{"out"}).status, 0);
    ASSERT_EQ(trainer(predict + Words{"scores"} + set({"trainer.path=std.Supervised"})).status, 0);
    const Json masks = python("own_data.py", {"predicted_masks"});
    ASSERT_EQ(masks.size(), 3);
    for (const Json& mask : masks) {
      EXPECT_EQ(mask["equal"], true);
      EXPECT_GT(mask["classes"], 1);
    }
    for (const char* folder : {"run", "out", "scores"}) {
      fs::remove_all(folder);
    }
  }
}

TEST_F(OwnData, MetricsEqualScikitLearnsOnOneTwoAndThreeRanks) {
  const Json expected = python("own_data.py", {"scores"}).at(0);
  ASSERT_GT(expected["scores"].size(), 60);
  for (const std::string world_size : {"1", "2", "3"}) {
    // On three ranks, the last batch leaves one of them without a sample.
    train(world_size, Words{"-W", world_size} +
                          set(expected["keys"].get<Words>() +
                              Words{"validation_dataset.dataloader.global_batch_size=9"}));
    const Json line = metrics(world_size, "validation").at(0);
    for (const auto& [name, value] : expected["scores"].items()) {
      EXPECT_NEAR(line.at(name), value, 1e-9) << name << " on " << world_size;
    }
  }
}

TEST_F(OwnData, ChunkedArraysAreShuffledAndResumeOnOtherRanks) {
  const Words flags = set(python("own_data.py", {"large_arrays"}).at(0)["keys"].get<Words>() +
                          Words{"train_dataset.dataloader.num_workers=3"});
  train("whole", flags);
  const std::vector<int64_t> order = seen("whole");
  EXPECT_EQ(std::set(order.begin(), order.end()).size(), 300);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  train("broken", flags + set({"trainer.train.max_steps=20"}));
  std::vector<int64_t> joined = seen("broken");
  train("broken", flags + Words{"-R", "-W", "2"} + set({"trainer.train.max_steps=50"}));
  std::ranges::copy(seen("broken", 2), std::back_inserter(joined));
  EXPECT_EQ(joined, order);
}

}  // namespace
}  // namespace trainer::test

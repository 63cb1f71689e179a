// A model either trains rightly, or is refused by name; and that is said as early as it can be.

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class OddModels : public EndToEnd {
 protected:
  static Words odd(const std::string& habit) {
    return set({"model={ path = 'probe.OddNet', args.habit = '" + habit + "' }"});
  }
};

TEST_F(OddModels, TrainAsTheirPlainTwinsDo) {
  for (const std::string habit : {"complex", "double", "empty"}) {
    for (const auto& [optimizer, ranks] : {std::pair{"std.AdamW", "1"}, {"std.SGD", "2"}}) {
      const std::string name = habit + ranks;
      const Words flags = odd(habit) + Words{"-W", ranks} +
                          set({c10::str("optimizer.path=", optimizer), "callbacks.ema.path=std.EMA",
                               "trainer.train.clip_grad_norm_value=0.1"});
      train(name, flags);
      train(name, flags + Words{"-R"} + set({"trainer.train.epochs=2"}));
      train(name + " twin", flags + set({"model.args.twin=true", "trainer.train.epochs=2"}));
      TensorMap ours = weights(name);
      if (habit == "empty") {
        ours.erase("odd");
      } else {
        ours["odd"] =
            habit == "complex" ? at::view_as_real(ours["odd"]) : ours["odd"].to(at::kFloat);
      }
      EXPECT_LT(largest_difference(ours, weights(name + " twin")), 1e-5) << name;
    }
  }
}

TEST_F(OddModels, ThatCannotBeTrainedOrSavedAreRefusedByName) {
  for (const std::string ranks : {"1", "2"}) {
    const Words flags = {"-W", ranks};
    EXPECT_THAT(failure(2, "lazy", odd("lazy") + flags), has("parameter odd", "constructor"));
    EXPECT_THAT(failure(2, "head", odd("new head") + flags), has("parameter head.weight"));
    EXPECT_THAT(failure(1, "sparse", odd("sparse") + flags), has("odd has a sparse gradient"));
  }
  EXPECT_THAT(failure(2, "buffer", odd("sparse buffer")), has("cannot hold odd", "Sparse"));
  EXPECT_THAT(failure(2, "wide", odd("wide complex")), has("cannot hold odd", "ComplexDouble"));
  EXPECT_THAT(train("late", odd("lazy buffer")).err, has("odd was registered", "-R will fail"));
}

TEST_F(OddModels, WithADenseLossLearnInFp16AsInFp32) {
  const Words flags =
      set({"train_dataset={ path = 'probe.Depths', dataloader.global_batch_size = 1 }",
           "validation_dataset=false", "model.path=probe.Pixels", "loss_function.path=std.mse_loss",
           "trainer.train.initial_loss_scale=1024"});
  train("fp32", flags);
  train("fp16", flags + set({"meta.precision=fp16"}));
  EXPECT_LT(metrics("fp16", "train").back()["loss"],
            metrics("fp16", "train").front()["loss"].get<double>() / 50);
  EXPECT_LT(largest_difference(weights("fp16"), weights("fp32")), 0.02);
  EXPECT_GE(metrics("fp16", "train").back()["loss_scale"], 256);
}

class BeforeStepOne : public EndToEnd {
 protected:
  BeforeStepOne() {
    write(
        "base.toml",
        R"(train_dataset = { path = "std.RandomData", args = { size = 41, shape = [6], num_classes = 3 } }
validation_dataset = { path = "std.RandomData", args = { size = 9, shape = [6], num_classes = 3 } }
model = { path = "vision.MLP", args = { in_features = 6, hidden = [4], num_classes = 3 } }
loss_function.path = "std.cross_entropy"
metrics.accuracy.path = "std.Accuracy"
trainer.train.log_interval = 1
)");
  }

  /// The error of a run that must not take a step, and must leave its folder fit for another try.
  static std::string refusal(const Words& assignments, const Words& flags = {}) {
    const std::string error =
        failure(2, "run", set(assignments) + flags + Words{"--max-restarts", "1"});
    EXPECT_EQ(read("run/metrics.jsonl"), "");
    EXPECT_THAT(error, Not(has("restart")));
    return error;
  }
};

TEST_F(BeforeStepOne, MistakesOfValidationAreFound) {
  EXPECT_THAT(refusal({"validation_dataset.args.shape=[7]"}, {"-W", "2"}),
              has("in_features is 6", "first validation batch"));
  EXPECT_THAT(refusal({"metrics.accuracy.args.top_k=5"}), has("top_k is 5"));
  EXPECT_THAT(refusal({"trainer.validation.monitor=acuracy"}), has("did you mean \"accuracy\""));
  EXPECT_THAT(refusal({"validation_dataset.args.num_classes=4"}),
              has("validation set has labels up to 3"));
  train("run");
  failure(1, "unchecked",
          set({"metrics.accuracy.args.top_k=5", "trainer.validation.sanity_check=false"}));
}

TEST_F(BeforeStepOne, LabelsWithoutAnOutputAreFoundUnlessTheLossIgnoresThem) {
  const Words more = {"train_dataset.args.num_classes=4", "validation_dataset=false"};
  EXPECT_THAT(refusal(more), has("training set has labels up to 3", "classes 0 to 2"));
  train("run", set(more) + set({"loss_function.args.ignore_index=3"}));
}

TEST_F(BeforeStepOne, ALastBatchOfOneIsRefusedOnlyWhereBatchNormCannotTakeIt) {
  const Words images = {
      "validation_dataset=false", "train_dataset.args.shape=[3, 16, 16]",
      "train_dataset.dataloader.global_batch_size=38",
      "model={ inherit = false, path = 'vision.ResNet', args = { width = 2, num_classes = 3 } }"};
  EXPECT_THAT(refusal(images, {"-W", "2"}),
              has("last batch of each epoch has 3 samples", "drop_last"));
  train("run", set(images));
  train("dropped",
        set(images) + set({"train_dataset.dataloader.drop_last=true"}) + Words{"-W", "2"});
  train("large", set(images) + set({"model.args.stem=small"}) + Words{"-W", "2"});
}

TEST_F(BeforeStepOne, TheCheckLeavesNoTrace) {
  const Words flags = set({"model.args.dropout=0.5", "trainer.train.epochs=2"});
  train("checked", flags);
  train("unchecked", flags + set({"trainer.validation.sanity_check=false"}));
  EXPECT_EQ(largest_difference(weights("checked"), weights("unchecked")), 0);
  EXPECT_EQ(metrics("checked", "validation"), metrics("unchecked", "validation"));
}

using CheckpointMemory = BeforeStepOne;

TEST_F(CheckpointMemory, ALargeModelIsSavedAndResumedWithoutASecondCopyOfItsState) {
  const auto peak = [](const std::string& folder, const Words& flags) {
    return training_peak_mb(folder, set({"trainer.train.max_steps=2"}) + flags) * 1e6;
  };
  const double empty = peak("tiny", {});
  const double parameters = 6 * 2001 * 2000;
  const Words large = set({"model.args.hidden=[2000, 2000, 2000, 2000, 2000, 2000, 2000]"});
  EXPECT_LT((peak("run", large) - empty) / parameters, 19);
  const Words longer = large + set({"trainer.train.max_steps=3"});
  EXPECT_LT((peak("run", longer + Words{"-R"}) - empty) / parameters, 22);
  train("unbroken", longer);
  EXPECT_EQ(largest_difference(weights("run"), weights("unbroken")), 0);
}

}  // namespace
}  // namespace trainer::test

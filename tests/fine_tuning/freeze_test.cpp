// freeze, std.LoRA, a model's own weights, and std.Distillation.

#include "core/checkpoint/checkpoint.h"
#include "tests/support/end_to_end.h"
#include "tools/trainer/check/differing_names.h"

namespace trainer::test {
namespace {

using ::testing::UnorderedElementsAre;

Words changed(const fs::path& before, const fs::path& after) {
  return cli::differing_names(weights(before), weights(after));
}

using Freeze = EndToEnd;

TEST_F(Freeze, KeepsParametersAndTheStatisticsThatBatchNormThenUses) {
  const Words norm = set({"model.args.batch_norm=true"});
  train("start", norm);
  const Words tuned =
      norm + Words{"-P", "start"} + tap("std.cross_entropy") +
      set({"trainer.train.freeze=['*', '!last.*']", "train_dataset.dataloader.shuffle=false"});
  train("one", tuned);
  EXPECT_THAT(changed("start", "one"), UnorderedElementsAre("last.weight", "last.bias"));
  train("two", tuned + Words{"-W", "2"} + set({"trainer.train.sync_batch_norm=true"}));
  EXPECT_LT(largest_difference(weights("one"), weights("two")), 1e-6);
  // With the batch's own statistics, a sample's output would depend on the others.
  train("halves", tuned + set({"train_dataset.dataloader.global_batch_size=4"}));
  EXPECT_TRUE(
      tapped("one").at("output").slice(0, 0, 4).allclose(tapped("halves").at("output"), 0, 1e-6));

  train("affine",
        norm + Words{"-P", "start"} + set({"trainer.train.freeze=['norm.weight', 'norm.bias']"}));
  EXPECT_THAT(changed("start", "affine"),
              UnorderedElementsAre("first.weight", "first.bias", "last.weight", "last.bias"));
}

TEST_F(Freeze, RefusesPatternsThatCannotBeMeant) {
  EXPECT_THAT(failure(2, "run", set({"trainer.train.freeze=first"})),
              has("\"first\" matches nothing", "first.weight"));
  EXPECT_THAT(failure(2, "run", set({"trainer.train.freeze=['*']"})), has("freeze leaves it none"));
  EXPECT_THAT(failure(2, "run", set({"trainer.train.freeze=['!last.*']"})), has("freeze nothing"));
}

TEST_F(Freeze, FollowsATiedWeightByAnyOfItsNames) {
  const Words tied = set({"model.args.tied=true"});
  train("start", tied);
  train("run",
        tied + Words{"-P", "start"} + set({"trainer.train.freeze=['*', '!shared_again.weight']"}));
  EXPECT_THAT(changed("start", "run"), ElementsAre("shared.weight", "shared_again.weight"));
}

TEST_F(Freeze, WarnsOfWeightsThatNothingHasLoaded) {
  const Words frozen = set({"trainer.train.freeze=['first.*']"});
  EXPECT_THAT(train("run", frozen).err, has("frozen, and no weights were loaded", "first.weight"));
  EXPECT_EQ(train("loaded", frozen + set({"model.weights=run"})).err, "");
}

class Lora : public EndToEnd {
 protected:
  Lora() { train("base"); }
  static Words adapted(const std::string& args = "targets = ['first']") {
    return set({"model={ path = 'std.LoRA', args = { rank = 2, " + args +
                ", model = { path = 'probe.Net', weights = 'base' } } }"});
  }
};

TEST_F(Lora, WritesItsFrozenWeightsOnceAndResumesBitForBit) {
  const Words flags =
      adapted("targets = ['first'], dropout = 0.2, frozen_dtype = 'bf16'") + Words{"-W", "2"};
  EXPECT_THAT(train("whole", flags + set({"trainer.train.epochs=3"})).err,
              has("is rounded to BFloat16"));
  train("run", flags);
  const std::string frozen =
      core::Checkpoint("run/checkpoints/latest").manifest().frozen_files.begin()->first;
  const auto written = fs::last_write_time("run/checkpoints/" + frozen);
  fs::remove_all("base");
  train("run", flags + Words{"-R"} + set({"trainer.train.epochs=3"}));
  EXPECT_THAT(changed("whole", "run"), ElementsAre());
  EXPECT_EQ(fs::last_write_time("run/checkpoints/" + frozen), written);
  EXPECT_EQ(weights("run").at("first.weight").scalar_type(), at::kBFloat16);
  fs::copy_file("run/checkpoints/latest/model.safetensors", "alone.safetensors");
  EXPECT_THAT(weights("alone.safetensors"), ElementsAre(::testing::Key("first.lora_A.weight"),
                                                        ::testing::Key("first.lora_B.weight")));

  fs::copy("run/checkpoints/step-9", "copy", fs::copy_options::recursive);
  EXPECT_THAT(trainer({"-P", "copy", "-V"}).err, has("frozen weights are missing", frozen));
  fs::copy_file("run/checkpoints/" + frozen, "copy/" + frozen);
  EXPECT_EQ(trainer({"-P", "copy", "-V"}).status, 0);
  write("run/checkpoints/" + frozen, "damaged");
  EXPECT_THAT(failure(2, "run", flags + Words{"-R"}), has(frozen, "checksum"));
}

TEST_F(Lora, ExportsWeightsWithWhichTheBaseAloneHasItsScores) {
  train("run", adapted() + set({"trainer.train.epochs=5"}));
  ASSERT_EQ(trainer({"--export", "run", "-o", "merged.pt"}).status, 0);
  EXPECT_THAT(changed("base", "merged.pt"), ElementsAre("first.weight"));
  train("scored", {"-P", "merged.pt", "-V"});
  EXPECT_NEAR(summary("scored")["scores"]["loss"], summary("run")["scores"]["loss"], 1e-6);
  EXPECT_EQ(trainer({"--export", "run", "-o", "merged.torchscript"}).status, 0);
  EXPECT_THAT(trainer({"--export", "run", "-o", "folder"}).err,
              has("a folder is for a model from transformers"));
  EXPECT_THAT(trainer({"--export", "base", "--adapter", "-o", "folder"}).err,
              has("has no adapter"));
  EXPECT_FALSE(fs::exists("folder"));
  EXPECT_THAT(failure(2, "plain", {"-P", "run"}),
              AllOf(has("merge them first"), Not(has("--no-strict"))));
}

TEST_F(Lora, StartsWithoutEffectOnTheWeightsOfP) {
  train("other", set({"optimizer.lr=0.5"}));
  train("scored", adapted() + Words{"-P", "other", "-V"});
  EXPECT_NEAR(summary("scored")["scores"]["loss"], summary("other")["scores"]["loss"], 1e-6);
}

TEST_F(Lora, SaysWhenTargetsOrAnAdapterDoNotFit) {
  EXPECT_THAT(failure(2, "run", adapted("targets = ['frist']")),
              has("no layer is called \"frist\"", "first, last"));
  EXPECT_THAT(failure(2, "run", adapted("alpha = 1")), has("q_proj"));
  EXPECT_THAT(failure(2, "turned", adapted("targets = ['first'], transposed = ['first']")),
              has("first has a weight of [outputs, inputs]"));
  EXPECT_THAT(
      train("unused", adapted("targets = ['never']") +
                          set({"model.args.model={ weights = false, args.branches = true }"}))
          .err,
      has("never took no part"));
  train("run", adapted());
  trainer({"--export", "run", "--adapter", "-o", "adapter"});
  EXPECT_THAT(failure(2, "more", adapted("targets = ['first'], adapter = 'adapter', alpha = 3")),
              has("the alpha 8"));
  EXPECT_THAT(failure(2, "more", adapted("targets = ['last'], adapter = 'adapter'")),
              has("has no last.lora_A"));
}

class Distillation : public EndToEnd {
 protected:
  static Words two_models() {
    return set({"model=false", "models.student.path=probe.Net",
                "models.teacher={ path = 'probe.Net', args = { hidden_size = 16, batch_norm = true "
                "}, weights = 'teacher' }",
                "trainer={ path = 'std.Distillation', args = { temperature = 3, alpha = 0.25 } }"});
  }
};

TEST_F(Distillation, HasHintonsLossAndLeavesTheTeacherAsItWas) {
  const Words teacher = set({"model.args={ hidden_size = 16, batch_norm = true }"});
  const Words in_order = tap("std.cross_entropy") + set({"train_dataset.dataloader.shuffle=false"});
  train("teacher", teacher + set({"trainer.train.epochs=4"}));
  train("taught",
        teacher + in_order + Words{"-P", "teacher"} + set({"trainer.train.freeze=['norm.*']"}));
  train("run", two_models() + in_order);
  const at::Tensor logits = tapped("run").at("output");
  const at::Tensor wanted = (tapped("taught").at("output") / 3).softmax(1);
  const at::Tensor soft = (wanted * (wanted.log() - (logits / 3).log_softmax(1))).sum(1).mean() * 9;
  const at::Tensor hard = at::cross_entropy_loss(logits, tapped("run").at("target"));
  EXPECT_NEAR(metrics("run", "train")[0]["loss"], ((0.25 * soft) + (0.75 * hard)).item<double>(),
              1e-6);

  train("frozen",
        two_models() + in_order + Words{"-W", "2"} + set({"trainer.train.freeze=['teacher.*']"}));
  EXPECT_LT(largest_difference(weights("run"), weights("frozen")), 1e-6);
  trainer({"--export", "run", "--model", "teacher", "-o", "teacher.pt"});
  EXPECT_THAT(changed("teacher", "teacher.pt"), ElementsAre());
  // A run holds all that it needs.
  fs::remove_all("teacher");
  EXPECT_EQ(trainer({"-P", "run", "-V"}).status, 0);
}

TEST_F(Distillation, RefusesATeacherWhoseWeightsDoNotFit) {
  EXPECT_THAT(failure(2, "run", two_models()), has("teacher", "No such file"));
  EXPECT_THAT(train("random", two_models() + set({"models.teacher.weights=false"})).err,
              has("no weights were loaded", "teacher.first.weight"));
  train("teacher");
  EXPECT_THAT(failure(2, "run", two_models()), has("does not fit the model", "norm.weight"));
}

TEST_F(Distillation, PredictingTakesWeightsFromSomewhere) {
  write("input.safetensors", "");
  EXPECT_THAT(failure(2, "out", {"--predict", "input.safetensors"}), has("--predict needs -P"));
}

}  // namespace
}  // namespace trainer::test

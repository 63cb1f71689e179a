#include "core/checkpoint/safetensors.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class Weights : public WithPython {
 protected:
  static Words recurrent() { return set({"model.path=probe.Recurrent"}); }

  /// The model's outputs for the input.safetensors that tests/oracle/weights.py writes.
  static std::vector<double> outputs(const std::string& file) {
    fs::remove_all("out");
    train("out", recurrent() + Words{"-P", file, "--predict", "input.safetensors"});
    std::vector<double> values;
    for (const Json& line : read_lines("out/input.jsonl")) {
      std::ranges::copy(line["output"].get<std::vector<double>>(), std::back_inserter(values));
    }
    return values;
  }
};

TEST_F(Weights, FromPythonGiveItsOutputsAndRunNoCode) {
  const Json files = python("weights.py", {"write"});
  ASSERT_EQ(files.size(), 14);
  for (const auto& [file, expected] : files.items()) {
    EXPECT_THAT(outputs(file), Pointwise(DoubleNear(1e-5), expected.get<std::vector<double>>()))
        << file;
  }
  EXPECT_FALSE(fs::exists("the pickle ran"));
}

TEST_F(Weights, ThatDoNotFitAreListed) {
  python("weights.py", {"write"});
  const auto listed =
      has("missing from the file (1): lstm.bias_ih_l1", "extra in the file (1): spare.bias",
          "norm.weight is [5] in the file and [6] in the model");
  EXPECT_THAT(failure(2, "run", recurrent() + Words{"-P", "wrong.pt", "-W", "2"}),
              AllOf(listed, has("--no-strict")));
  EXPECT_THAT(train("run", recurrent() + Words{"-P", "wrong.pt", "--no-strict"}).err,
              AllOf(listed, has("warning")));

  const auto refusal = [](const std::string& file) {
    return failure(2, "other", recurrent() + Words{"--no-strict", "-P", file});
  };
  EXPECT_THAT(refusal("unrelated.pt"), has("no tensor of", "unrelated.weight"));
  EXPECT_THAT(refusal("module.pt"), has("module.pt", "state_dict()"));
  EXPECT_THAT(refusal("script.pt"), has("TorchScript"));
  EXPECT_THAT(refusal("absent.pt"), has("absent.pt", "No such file"));
  EXPECT_THAT(refusal(write("notes.pt", "hello")), has("neither"));
  for (const std::string file : {"bare.pt", "legacy.pth", "input.safetensors"}) {
    fs::resize_file(file, fs::file_size(file) - 30);
    EXPECT_THAT(refusal(file), has(file, "truncated"));
  }
}

TEST_F(Weights, DamageInsideAPythonFileIsNoticed) {
  python("weights.py", {"write"});
  std::string bytes = read("bare.pt");
  bytes.at(bytes.find(core::bytes_of(weights("bare.pt").at("embed.weight")))) ^= 1;
  EXPECT_THAT(failure(2, "run", recurrent() + Words{"-P", write("bare.pt", bytes)}),
              has("bare.pt", "checksum"));
}

TEST_F(Weights, ExportsLoadStrictlyInPython) {
  train("run", recurrent() + Words{"-W", "2"} +
                   set({"callbacks.ema={ path = 'std.EMA', args.decay = 0.5 }"}));
  const std::string average = "run/checkpoints/latest/state/callbacks.ema.safetensors";
  for (const Words& flags :
       {Words{"run/checkpoints/latest", "-o", "out.safetensors"}, Words{"run", "-o", "deep/out.pt"},
        Words{average, "-o", "average.pt"}}) {
    EXPECT_EQ(trainer(Words{"--export"} + flags).status, 0);
  }
  const Json theirs =
      python("weights.py", {"read", "out.safetensors", "deep/out.pt",
                            "run/checkpoints/latest/model.safetensors", "average.pt"});
  const std::vector<double> ours = outputs("run");
  for (std::size_t file = 0; file < 3; ++file) {
    EXPECT_THAT(ours, Pointwise(DoubleNear(1e-5), theirs[file].get<std::vector<double>>()));
  }
  EXPECT_THAT(outputs(average), Pointwise(DoubleNear(1e-5), theirs[3].get<std::vector<double>>()));
  EXPECT_NE(theirs[3], theirs[0]);
  EXPECT_THAT(trainer({"--export", "run", "-o", "average.pt"}).err, has("already exists"));
  EXPECT_THAT(trainer({"--export", "run", "-o", "out.bin"}).err, has(".safetensors, .pt"));
}

TEST_F(Weights, OfFullSubNetsOwnCheckpointsAreRead) {
  if (!fs::exists(reference_folder())) {
    GTEST_SKIP() << reference_folder() << " is absent";
  }
  for (const std::string name : {"fullband", "gru_cumulative", "lstm_offline"}) {
    const fs::path file = reference_folder() / name / "checkpoint.tar";
    ASSERT_EQ(trainer({"--export", file, "-o", name + ".safetensors"}).status, 0);
    EXPECT_EQ(python("weights.py", {"compare", file, name + ".safetensors"}), true) << name;
  }
}

using Scoring = EndToEnd;

TEST_F(Scoring, LoadsWhatTrainingWouldLeaveOut) {
  train("trained");
  const Words flags =
      Words{"-P", "trained"} + set({"meta.preload_except=['last.*']", "optimizer.lr=0"});
  train("tuned", flags);
  EXPECT_TRUE(weights("tuned").at("first.weight").equal(weights("trained").at("first.weight")));
  EXPECT_FALSE(weights("tuned").at("last.weight").equal(weights("trained").at("last.weight")));
  train("scored", flags + Words{"-V"});
  EXPECT_EQ(summary("scored")["scores"], summary("trained")["scores"]);
}

TEST_F(Scoring, GivesTheRunsOwnScoreAndChangesNothing) {
  const Words flags = set({"model.args.batch_norm=true"});
  train("run", flags);
  const std::string lines = read("run/metrics.jsonl");
  train("scored", flags + Words{"-V", "-P", "run/checkpoints/best", "-W", "2"} +
                      set({"train_dataset.args.size=0"}));
  EXPECT_NEAR(metrics("scored", "validation").at(0)["loss"],
              metrics("run", "validation").at(0)["loss"], 1e-6);
  EXPECT_THAT(failure(2, "scored", {"-R"}), has("no run to resume"));
  EXPECT_FALSE(fs::exists("scored/checkpoints"));
  EXPECT_THAT(train("run", flags + Words{"-V", "-R"}).out, has("validation: loss", "(10 samples)"));
  EXPECT_EQ(read("run/metrics.jsonl"), lines);
  EXPECT_THAT(failure(2, "none", Words{"-V"} + set({"validation_dataset=false"})), has("-V needs"));
}

TEST_F(Scoring, RefusesADamagedCheckpoint) {
  train("run");
  std::string bytes = read("run/checkpoints/latest/model.safetensors");
  bytes.back() ^= 1;
  write("run/checkpoints/latest/model.safetensors", bytes);
  EXPECT_THAT(failure(2, "scored", {"-V", "-P", "run"}), has("is damaged", "checksum"));
  write("run/checkpoints/latest/manifest.json", "");
  EXPECT_THAT(failure(2, "scored", {"-V", "-P", "run"}), has("is damaged", "copy it out"));
}

using Dropped = EndToEnd;

TEST_F(Dropped, TheBestOfAnAveragedRunIsTheAverage) {
  const Outcome run =
      train("run", set({"callbacks.smooth={ path = 'std.EMA', args.decay = 0.9 }"}));
  EXPECT_THAT(run.out, has("with the weights of run/checkpoints/best",
                           "latest weights: run/checkpoints/latest/model.safetensors"));
  EXPECT_EQ(trainer({"--export", "run/checkpoints/best", "-o", "best.pt"}).err, "");
  for (const std::string source : {"best.pt", "run/checkpoints/best"}) {
    fs::remove_all("scores");
    train("scores", {"-V", "-P", source});
    EXPECT_EQ(summary("scores")["scores"]["loss"], summary("run")["best_score"]);
  }
  EXPECT_THAT(train("live", {"-V", "-P", "run"}).err,
              has("average", "state/callbacks.smooth.safetensors"));
  EXPECT_NE(summary("live")["scores"]["loss"], summary("run")["best_score"]);
}

TEST_F(Dropped, WeightsAreNamedWithTheSettingThatDropsThem) {
  const Words model =
      set({"model={ path = 'vision.MLP', args = { in_features = 4, hidden = [6, 6], num_classes = "
           "3 } }"});
  const Words new_head = model + set({"meta.preload_except=['layers.6.*']"});
  EXPECT_THAT(train("first", new_head).err, has("meta.preload_except", "layers.0.weight", "-P"));
  EXPECT_THAT(train("second", new_head + Words{"-P", "first"}).err,
              has("meta.preload_except leaves out", "layers.6.bias, layers.6.weight"));
  EXPECT_EQ(train("wider", new_head + Words{"-P", "first"} + set({"model.args.num_classes=5"})).err,
            "");

  TensorMap transposed = weights("first");
  for (auto& entry : transposed) {
    entry.second = entry.second.t();
  }
  write_weights("turned.safetensors", transposed);
  const Words turned = model + Words{"-P", "turned.safetensors"};
  EXPECT_THAT(failure(2, "strict", turned), AllOf(has("transposed"), Not(has("add --no-strict"))));
  EXPECT_THAT(train("lax", turned + Words{"--no-strict"}).err,
              has("probably wrong: layers.3.weight"));

  TensorMap renamed = weights("first");
  renamed["head.weight"] = renamed.extract("layers.6.weight").mapped();
  write_weights("renamed.safetensors", renamed);
  EXPECT_THAT(failure(2, "renamed", model + Words{"-P", "renamed.safetensors"}),
              has("if head.weight is layers.6.weight under another name"));
}

}  // namespace
}  // namespace trainer::test

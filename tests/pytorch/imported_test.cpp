#include <csignal>

#include "tests/pytorch/fixture.h"

namespace trainer::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class Imported : public FromPython {
 protected:
  /// The losses of five steps and of the validation, and the change of the weights.
  static void expect_pythons_results(const Words& names) {
    const Json results = python("imported.py", names);
    ASSERT_EQ(results.size(), names.size());
    for (const auto& [name, result] : results.items()) {
      ASSERT_EQ(result["theirs"].size(), 6);
      EXPECT_THAT(result["ours"].get<std::vector<double>>(),
                  Pointwise(DoubleNear(1e-4), result["theirs"].get<std::vector<double>>()))
          << name;
      EXPECT_LT(result["update_error"], result["update_limit"]) << name;
    }
  }
};

TEST_F(Imported, EachKindOfFileTrainsAsInPython) {
  expect_pythons_results({"cnn/plain", "cnn/two_files", "cnn/other_device", "cnn/decomposed",
                          "cnn/scripted", "cnn/traced", "counting/scripted"});
}

TEST_F(Imported, SubgraphsAndBuffersBehaveAsInPython) {
  expect_pythons_results({"odd/both", "odd/plain", "looping/plain", "stochastic_depth/plain"});
}

TEST_F(Imported, SmallArchitecturesTrainAsInPython) {
  expect_pythons_results({"nn/lstm", "transformers/llama", "transformers/whisper"});
}

// Each test takes every eighth architecture, so that the large ones are spread out.
constexpr std::size_t kShards = 8;

class Architecture : public Imported, public ::testing::WithParamInterface<std::size_t> {};

TEST_P(Architecture, TrainsAsInPython) {
  const Words all = python("imported.py", {"--list"});
  ASSERT_GE(all.size(), 30);
  Words names;
  for (std::size_t i = GetParam(); i < all.size(); i += kShards) {
    names.push_back(all[i]);
  }
  expect_pythons_results(names);
}

INSTANTIATE_TEST_SUITE_P(Every, Architecture, ::testing::Range<std::size_t>(0, kShards));

TEST_F(Imported, ResumesOnTwoRanksBitForBitAndLoadsStrictly) {
  python("modules.py", {"remembers", "scripted", "net"});
  for (const std::string name : {"scripted", "remembers"}) {
    const Words flags = model(name) +
                        set({"trainer.train.epochs=3", "optimizer.args.momentum=0.9"}) +
                        Words{"-W", "2"};
    train(name, flags);
    failure(128 + SIGTERM, name + " broken", flags + fault("action = 'sigterm', step = 4"));
    train(name + " broken", flags + Words{"-R"});
    EXPECT_EQ(largest_difference(weights(name), weights(name + " broken")), 0);
    EXPECT_EQ(metrics(name, "validation"), metrics(name + " broken", "validation"));
    // Neither validation nor the trials before the first step have counted.
    EXPECT_EQ(weights(name).at("norm.num_batches_tracked").item<int>(), 9);
  }
  ASSERT_EQ(trainer({"--export", "remembers", "-o", "w.pt"}).status, 0);
  EXPECT_EQ(python("modules.py", {"loads_strictly"})["loads_strictly"][0],
            weights("remembers").at("last.bias")[0].item<double>());

  // The buffer that is not persistent counts for the scores too.
  ASSERT_EQ(trainer({"-P", "remembers", "-V", "-W", "2", "-o", "scored"}).status, 0);
  EXPECT_EQ(summary("scored")["scores"], summary("remembers")["scores"]);

  fs::copy_file("net.pt2", "remembers.pt2", fs::copy_options::overwrite_existing);
  EXPECT_THAT(trainer({"-P", "remembers", "-V"}).err, has("other operations"));
  EXPECT_THAT(train("remembers", model("remembers") + Words{"-R", "-W", "2"} +
                                     set({"optimizer.args.momentum=0.9"}))
                  .err,
              has("other operations than when the checkpoint was saved"));
}

TEST_F(Imported, KeywordsAndResultsKeepTheirPlaces) {
  python("modules.py", {"net", "auxiliary"});
  train("plain", model("net"));
  const std::string outputs = ", outputs = ['auxiliary', 'output']";
  EXPECT_EQ(train("named", model("auxiliary", outputs + ", inputs = ['input', 'target']")).err, "");
  EXPECT_EQ(metrics("plain", "validation"), metrics("named", "validation"));
  EXPECT_THAT(failure(2, "swapped", model("auxiliary", outputs + ", inputs = ['target', 'input']"))
                  .substr(0, 300),
              has("warning", "in another order"));
}

TEST_F(Imported, GetsSyncBatchNormAndMixedPrecision) {
  python("modules.py", {"net", "decomposed", "scripted"});
  train("alone", model("net"));
  for (const std::string name : {"net", "decomposed", "scripted"}) {
    train(name, model(name) + Words{"-W", "2"} + set({"trainer.train.sync_batch_norm=true"}));
    EXPECT_LT(largest_difference(weights("alone"), weights(name)), 1e-5) << name;
    train(name + " bf16", model(name) + set({"meta.precision=bf16"}));
    EXPECT_THAT(largest_difference(weights("alone"), weights(name + " bf16")),
                AllOf(::testing::Gt(1e-5), ::testing::Lt(0.05)))
        << name;
  }
}

TEST_F(Imported, CanBePruned) {
  python("modules.py", {"net"});
  train("run", model("net") +
                   set({"callbacks.sparse={ path = 'std.Sparsity', args.include = ['first.*'] }"}));
  EXPECT_EQ(weights("run").at("first.weight").count_nonzero().item<int>(), 12);
}

TEST_F(Imported, ALossEqualsTheBundledOne) {
  python("modules.py", {"cross_entropy", "with_weight", "unreduced"});
  const auto loss = [](const std::string& args) {
    return set({"loss_function={ path = 'pytorch.Loss', args = { " + args + " } }"});
  };
  train("bundled", set({"loss_function.args.label_smoothing=0.1"}));
  train("imported", loss("file = 'cross_entropy.pt2'"));
  EXPECT_LT(largest_difference(weights("bundled"), weights("imported")), 1e-6);

  train("plain");
  train("terms",
        loss("file = 'with_weight.pt2', outputs = ['loss', 'weight', 'size']") + Words{"-W", "3"});
  EXPECT_LT(largest_difference(weights("plain"), weights("terms")), 1e-6);
  EXPECT_GT(metrics("terms", "train").at(0).at("loss/size"), 0);
  EXPECT_THAT(failure(2, "bad", loss("file = 'unreduced.pt2'")),
              has("must be one number", "reduction"));
}

TEST_F(Imported, FreesEachValueAfterItsLastUse) {
  python("modules.py", {"net", "long_chain"});
  // The chain makes 40 tensors of 64 MB, of which the backward pass needs none.
  const Words flags = set(
      {"trainer.train.max_steps=1", "validation_dataset=false", "meta.keep_freed_memory=false"});
  EXPECT_LT(training_peak_mb("chain", model("long_chain") + flags),
            training_peak_mb("net", model("net") + flags) + 300);
}

}  // namespace
}  // namespace trainer::test

// recompute_activations and shard_optimizer must not change a bit of the result.

#include "core/checkpoint/checkpoint.h"
#include "tests/pytorch/fixture.h"
#include "tools/trainer/check/differing_names.h"

namespace trainer::test {
namespace {

Words gpt(const std::string& args, int context = 32) {
  return set({c10::str("train_dataset={ path = 'text.Tokens', args = { files = ['text.txt'], "
                       "cache_dir = 'cache', context = ",
                       context, " } }"),
              "validation_dataset=false", "model={ path = 'text.GPT', args = { " + args + " } }",
              "loss_function.args.class_dim=-1", "optimizer={ path = 'std.AdamW', lr = 0.01 }",
              "trainer={ path = 'text.LanguageModel', train.max_steps = 3 }"});
}

class Memory : public FromPython {
 protected:
  Memory() {
    std::string text;
    while (text.size() < 20'000) {
      text += std::to_string(text.size() * text.size()) + " ";
    }
    write("text.txt", text);
  }
  void SetUp() override {}

  static void expect_no_change(const std::string& key, const Words& flags) {
    fs::remove_all("plain");
    fs::remove_all("saving");
    train("plain", flags);
    train("saving", flags + set({"trainer.train." + key + "=true"}));
    EXPECT_THAT(cli::differing_names(weights("plain"), weights("saving")), ElementsAre())
        << fmt::to_string(fmt::join(flags, " "));
  }

  static TensorMap moments(const fs::path& run) {
    return core::Checkpoint(run / "checkpoints/latest").tensors("state/optimizer.safetensors");
  }
};

TEST_F(Memory, RecomputingGivesThePlainRunsWeights) {
  const Words deep = gpt("layers = 6, width = 32, dropout = 0.2");
  for (const Words& flags :
       {deep, deep + set({"meta.precision=bf16"}),
        deep + Words{"-W", "2"} +
            set({"trainer.train.accumulation_steps=2",
                 "model.args={ norm = 'rms', positions = 'rope', mlp = 'swiglu' }"}),
        Words{"-W", "2"} +
            set({"model.args={ batch_norm = true, dropout = 0.3, drift = true, branches = true }",
                 "trainer.train.sync_batch_norm=true"}),
        set({"train_dataset={ path = 'std.RandomData', args = { shape = [3, 32, 32], size = 16 } }",
             "validation_dataset=false",
             "model={ path = 'vision.ResNet', args = { width = 8, num_classes = 10 } }"}),
        gan()}) {
    expect_no_change("recompute_activations", flags);
  }
}

TEST_F(Memory, RecomputingCutsATwelveLayerGptsActivationsBySixtyPercent) {
  const auto growth = [](const std::string& recomputes) {
    const auto peak_mb = [&](const std::string& batch) {
      return training_peak_mb(
          recomputes + batch,
          gpt("layers = 12, width = 128", 256) +
              set({"trainer.train={ max_steps = 1, recompute_activations = " + recomputes + " }",
                   "train_dataset.dataloader.global_batch_size=" + batch}));
    };
    return peak_mb("25") - peak_mb("1");
  };
  const double plain = growth("false");
  EXPECT_GT(plain, 400);
  EXPECT_LT(growth("true"), 0.4 * plain);
}

TEST_F(Memory, ShardingGivesThePlainRunsWeightsAndMoments) {
  const Words tiny = gpt("layers = 2, width = 20, dropout = 0.2");
  for (const Words& flags :
       {tiny + Words{"-W", "4"} + set({"trainer.train.clip_grad_norm_value=0.1"}),
        tiny + Words{"-W", "3"} +
            set({"optimizer.path=std.Muon", "trainer.train.recompute_activations=true"}),
        Words{"-W", "2", "-d", "gloo"} +
            set({"model.args.branches=true", "optimizer.args.momentum=0.9"}),
        Words{"-W", "3"} + set({"train_dataset={ path = 'std.RandomData', args = { shape = [3, 16, "
                                "16], size = 16 } }",
                                "validation_dataset=false",
                                "model={ path = 'vision.CNN', args.input_shape = [3, 16, 16] }",
                                "optimizer.path=std.RMSprop"})}) {
    expect_no_change("shard_optimizer", flags);
    EXPECT_THAT(cli::differing_names(moments("plain"), moments("saving")), ElementsAre());
  }
}

TEST_F(Memory, AShardedRunResumesAtAnyWorldSizeOrUnsharded) {
  const Words flags = gpt("layers = 1, width = 20");
  const Words sharded = set({"trainer.train.shard_optimizer=true"});
  const Words longer = flags + Words{"-R"} + set({"trainer.train.max_steps=6"});
  train("first", flags + sharded + Words{"-W", "4"});
  train("reference", flags + Words{"-W", "4"});
  for (const std::string ranks : {"1", "3", "4"}) {
    fs::copy("reference", "plain" + ranks,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    train("plain" + ranks, longer + Words{"-W", ranks});
    for (const Words& now : {sharded, Words{}}) {
      fs::remove_all("run");
      fs::copy("first", "run", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
      train("run", longer + now + Words{"-W", ranks});
      EXPECT_THAT(cli::differing_names(weights("plain" + ranks), weights("run")), ElementsAre())
          << ranks;
      EXPECT_THAT(cli::differing_names(moments("plain" + ranks), moments("run")), ElementsAre())
          << ranks;
    }
  }
}

TEST_F(Memory, WhatCannotWorkIsRefused) {
  EXPECT_THAT(
      failure(2, "run",
              Words{"-W", "2"} + set({"trainer.train.shard_optimizer=true",
                                      "optimizer={ inherit = false, path = 'probe.PlainSgd' }"})),
      has("trainer::Shardable"));
  EXPECT_THAT(
      failure(2, "run", set({"trainer.train.recompute_activations=true", "meta.cuda_graphs=true"})),
      has("cuda_graphs"));
}

class MemoryOfImported : public Memory {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)
};

TEST_F(MemoryOfImported, RecomputingGivesThePlainRunsWeights) {
  python("modules.py", {"net", "remembers"});
  for (const char* name : {"net", "remembers"}) {
    expect_no_change("recompute_activations", model(name));
  }
}

}  // namespace
}  // namespace trainer::test

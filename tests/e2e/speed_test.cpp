// What makes a run fast must not change what it computes. No time is asserted here.

#include <csignal>

#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Speed : public EndToEnd {
 protected:
  /// A CNN that is large enough for every kernel to split its work.
  static Outcome train_cnn(const std::string& folder, const Words& flags) {
    return trainer(Words{"-C", "base.toml", "-o", folder} +
                       set({"train_dataset={ inherit = false, path = 'std.RandomData' }",
                            "train_dataset.args={ shape = [1, 28, 28], size = 256 }",
                            "validation_dataset=false", "model.path=vision.CNN",
                            "optimizer.args.lr=0.001", "meta.matmul=trainer"}) +
                       flags,
                   {"OMP_NUM_THREADS=2"});
  }
};

TEST_F(Speed, EachSwitchTurnsOffAndOnlyRoundingChanges) {
  EXPECT_THAT(train_cnn("fast", {}).out,
              has("in fp32, with trainer's products and fast kernels\n"));
  EXPECT_THAT(train_cnn("plain", set({"meta={ matmul = 'libtorch', fast_kernels = false }"})).out,
              has("in fp32\n"));
  EXPECT_GT(largest_difference(weights("fast"), weights("plain")), 0);
  EXPECT_LT(largest_difference(weights("fast"), weights("plain")), 1e-3);
  EXPECT_EQ(train_cnn("malloc", set({"meta.keep_freed_memory=false"})).status, 0);
  EXPECT_EQ(largest_difference(weights("fast"), weights("malloc")), 0);
}

TEST_F(Speed, SeveralThreadsResumeBitForBitAndOtherKernelsAreReported) {
  train_cnn("unbroken", {});
  EXPECT_EQ(train_cnn("run", fault("step = 3, action = 'sigterm'")).status, 128 + SIGTERM);
  EXPECT_EQ(train_cnn("run", {"-R"}).status, 0);
  EXPECT_EQ(largest_difference(weights("unbroken"), weights("run")), 0);
  EXPECT_THAT(train_cnn("run", Words{"-R"} + set({"meta.fast_kernels=false"})).err,
              has("and fast kernels, and now run"));
}

TEST_F(Speed, OurOneDnnBindsToNothingOfLibTorchsOwn) {
  const Outcome outcome =
      trainer({"-C", "base.toml", "--dry-run", "--set=meta.matmul=onednn"}, {"LD_DEBUG=bindings"});
  int bindings = 0;
  for (const std::string& line : core::split(outcome.err, '\n')) {
    if (line.find("libdnnl") < line.find("] to ") && line.find("4dnnl") != std::string::npos) {
      ++bindings;
      EXPECT_THAT(line, Not(has("libtorch")));
    }
  }
  EXPECT_GT(bindings, 0);
}

TEST_F(Speed, APluginsParallelLoopGetsAllThreads) {
  trainer(Words{"-C", "base.toml", "-o", "run"} + set({"callbacks.probe.path=probe.Reporter"}),
          {"OMP_NUM_THREADS=2"});
  EXPECT_EQ(metrics("run", "train").at(0)["loop_threads"], 2);
}

TEST_F(Speed, BindingThreadsToCoresKeepsTheirNumber) {
  const auto threads_with = [](const Words& environment) {
    const std::string out = trainer({"-C", "base.toml", "--dry-run"},
                                    Words{"env", "-u", "OMP_NUM_THREADS"} + environment)
                                .out;
    return std::stoi(out.substr(out.find("the CPU, with ") + 14));
  };
  EXPECT_EQ(threads_with({"OMP_PROC_BIND=true"}), threads_with({}));
}

class ADeferredOutputLayer : public EndToEnd {
 protected:
  ADeferredOutputLayer() { write("text.txt", read(source_folder() / "README.md")); }

  static std::string gpt(int vocabulary) {
    return c10::str("{ path = 'text.GPT', args = { vocab_size = ", vocabulary,
                    ", layers = 1, width = 8, context = 128, tie_embeddings = false } }");
  }

  static Words deferred(const std::string& model) {
    return set({"train_dataset.path=text.Tokens",
                "train_dataset.args={ inherit = false, files = ['text.txt'], cache_dir = 'cache' }",
                "train_dataset.args.context=128", "train_dataset.dataloader.global_batch_size=16",
                "validation_dataset=false", "loss_function.args.class_dim=-1", "model=" + model,
                "trainer={ path = 'text.LanguageModel', train.max_steps = 2 }"});
  }

  /// A loss inside another one is not asked.
  static Words whole(const std::string& model) {
    return deferred(model) + set({"loss_function={ inherit = false, path = 'std.weighted_sum' }",
                                  "loss_function.args.losses.all={ path = 'std.cross_entropy', "
                                  "args.class_dim = -1 }"});
  }
};

TEST_F(ADeferredOutputLayer, TrainsAsTheWholeLogitsDo) {
  const double peak_mb = training_peak_mb("deferred", deferred(gpt(60000)));
  // The logits take 490 MB, and so does their gradient.
  EXPECT_LT(peak_mb, training_peak_mb("whole", whole(gpt(60000))) - 500);
  EXPECT_LT(largest_difference(weights("deferred"), weights("whole")), 1e-6);
}

TEST_F(ADeferredOutputLayer, KeepsAnAdapterOfItsOwn) {
  const std::string model =
      "{ path = 'std.LoRA', args = { targets = ['lm_head'], model = " + gpt(256) + " } }";
  train("deferred", deferred(model));
  train("whole", whole(model));
  EXPECT_TRUE(weights("deferred").at("lm_head.lora_B.weight").any().item<bool>());
  EXPECT_LT(largest_difference(weights("deferred"), weights("whole")), 1e-6);
}

class SpeedWithPython : public WithPython {};

TEST_F(SpeedWithPython, ImportedPatternsAreFusedAndThoseThatDifferAreNot) {
  const Json results = python("fusion.py", {});
  EXPECT_EQ(results["right"]["fused"],
            Json::parse(R"({"batch_norm_pool_relu": 2, "cross_entropy_with_gradient": 1,
                                                       "rms_norm": 2, "rope": 1, "swiglu": 1})"));
  EXPECT_EQ(results["nearly"]["fused"], Json::object());
  for (const Json& result : results) {
    EXPECT_LT(result["update_error"], 1e-4);
  }
}

class Bench : public WithPython {
 protected:
  void SetUp() override {
    WithPython::SetUp();
    if (!fs::exists(images_)) {
      GTEST_SKIP() << "it needs: tools/get-data fashion-mnist";
    }
  }

  /// It fails unless all contenders compute the same losses.
  Outcome bench(const Words& arguments) const {
    return Process(Words{"OMP_NUM_THREADS=1", "PYTHONDONTWRITEBYTECODE=1",
                         "PYTHONPATH=" + (source_folder() / "tools").string() + ":" +
                             (source_folder() / "tools/python").string(),
                         core::environment_variable("TRAINER_ORACLE_PYTHON").value_or(""), "-m",
                         "benchmark", build_folder() / "bin/trainer", images_, "--quick",
                         "--window", "1", "--preload",
                         build_folder() / "lib/benchmark_preload.so"} +
                   arguments)
        .wait();
  }

 private:
  fs::path images_ = core::expand_path("${TRAINER_DATA:-~/.cache/trainer}/fashion-mnist");
};

TEST_F(Bench, EveryModelHasItsBaselinesLosses) {
  const Words workloads = {"cnn", "gpt", "fullsubnet", "resnet-jpeg", "llama-imported", "lora"};
  const Outcome outcome =
      bench(Words{"--json", "--contenders", "eager", "--workloads"} + workloads);
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json rates = Json::parse(outcome.out);
  for (const std::string& workload : workloads) {
    EXPECT_GT(rates.at(workload).at("trainer"), 0);
    EXPECT_GT(rates.at(workload).at("tuned"), 0);
  }
}

TEST_F(Bench, EveryKindOfBaselineTakesTheSameStepsOnTwoRanks) {
  const Outcome outcome = bench({"--workloads", "mlp-2-ranks", "--chart", "chart.svg",
                                 "--contenders", "trainer", "stock", "lightning", "eager"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("`mlp-2-ranks`", "x stock", "x lightning", "x tuned", "GFLOP/s"));
  EXPECT_THAT(read("chart.svg"), has("mlp-2-ranks", "lightning", "</svg>"));
}

TEST_F(Bench, EveryKindOfDataIsTimedAgainstPython) {
  const Outcome outcome = bench({"--data", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json figures = Json::parse(outcome.out);
  EXPECT_EQ(figures.size(), 5);
  // Of an array of 410 MB, only a few batches are ever in memory.
  EXPECT_THAT(
      figures.at("an npy file of 400,000 rows").at("MB of private memory at most").get<double>(),
      AllOf(::testing::Gt(20), ::testing::Lt(300)));
}

TEST_F(Bench, EveryImportedModelIsTimedAgainstItsTwin) {
  const Outcome outcome =
      Process(with_python() + Words{"PYTHONDONTWRITEBYTECODE=1", interpreter(),
                                    source_folder() / "tests/pytorch/speed.py", "1"})
          .wait();
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, has("mlp | ", "cnn | ", "gpt | "));
}

TEST_F(Bench, RefusesContendersThatTrainDifferently) {
  const Outcome outcome = bench(
      {"--workloads", "mlp", "--contenders", "trainer", "eager", "--set", "optimizer.lr=0.002"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, has("compute different losses"));
  EXPECT_THAT(bench({"--workloads", "mlp", "--contenders", "trainer", "--set",
                     "trainer.train.accumulation_steps=2"})
                  .err,
              has("must leave the batch size"));
}

}  // namespace
}  // namespace trainer::test

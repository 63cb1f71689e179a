#include <csignal>

#include "core/config/expand_path.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// Short forms of the recipes, on two ranks.
class Recipes : public WithPython {
 protected:
  /// Only the tests that call `python` need one.
  void SetUp() override {}

  /// Returns the validation lines: one halfway and one at the end.
  static std::vector<Json> run_and_resume(const std::string& name, int steps, const Words& keys,
                                          const Words& environment = {}) {
    const Words flags =
        Words{"-C", recipe(name), "-W", "2"} +
        set(keys + Words{c10::str("trainer.train.max_steps=", steps),
                         c10::str("trainer.validation.validation_steps=", steps / 2)});
    const Words cache = Words{"XDG_CACHE_HOME=cache", "MASKS=."} + environment;
    const Outcome whole = trainer(flags + Words{"-o", "whole"}, cache);
    EXPECT_EQ(whole.status, 0) << whole;
    EXPECT_EQ(trainer(flags + Words{"-o", "broken"} +
                          fault(c10::str("action = 'sigterm', step = ", steps / 4)),
                      cache)
                  .status,
              128 + SIGTERM);
    EXPECT_EQ(trainer(flags + Words{"-o", "broken", "-R"}, cache).status, 0);
    EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);
    EXPECT_EQ(metrics("whole", "validation"), metrics("broken", "validation"));
    return metrics("whole", "validation");
  }

  static fs::path data(const std::string& name) {
    return core::expand_path("${TRAINER_DATA:-~/.cache/trainer}/" + name);
  }
};

TEST_F(Recipes, Hello) {
  EXPECT_GT(run_and_resume("hello", 40, {}).at(1)["accuracy"], 0.5);
  EXPECT_GT(summary("whole")["samples_per_second"], 0);
}

// The wheel is built by GCC, and the numbers are those of release 1.0.0 as Clang built it.
TEST_F(Recipes, ASeedGivesTheSameFirstWeightsWithEitherCompiler) {
  const auto first_loss = [](const std::string& name, const Words& keys) {
    trainer(Words{"-C", name, "-o", name} +
            set(keys + Words{"validation_dataset=false", "trainer.train.max_steps=1"}));
    return metrics(name, "train").at(0).at("loss").get<double>();
  };
  EXPECT_NEAR(first_loss("hello", {"model={ path = 'vision.CNN', args.dropout = 0 }",
                                   "train_dataset.args.shape=[1, 28, 28]"}),
              2.338989, 1e-5);
  EXPECT_NEAR(first_loss("hourglass_demo", {}), 0.303495, 1e-5);
}

TEST_F(Recipes, OnScikitLearnsData) {
  if (!fs::exists(data("sklearn-demo"))) {
    GTEST_SKIP() << "it needs: tools/get-data sklearn-demo";
  }
  for (const auto& [name, score, least] : {std::tuple{"breast_cancer", "auroc", 0.98},
                                           {"diabetes", "r2", 0.4},
                                           {"digits", "accuracy", 0.93},
                                           {"digits_shards", "accuracy", 0.85}}) {
    EXPECT_GT(run_and_resume(name, 100, {}).back()[score], least) << name;
    fs::remove_all("whole");
    fs::remove_all("broken");
  }
}

TEST_F(Recipes, Unet) {
  at::manual_seed(0);
  for (const std::string part : {"train", "val"}) {
    for (int number = 0; number < 8; ++number) {
      const at::Tensor mask =
          at::rand({1, 4, 4}).round().repeat_interleave(4, 1).repeat_interleave(4, 2);
      write(c10::str(part, "/images/", number, ".png"), png_of((mask + at::rand({3, 16, 16})) / 2));
      write(c10::str(part, "/masks/", number, ".png"), png_of(mask));
    }
  }
  const Words keys = {"train_dataset.args.size=16", "validation_dataset.args.size=16",
                      "model.args={ width = 8, depth = 1 }", "scheduler=false",
                      "optimizer.args.lr=0.02"};
  EXPECT_GT(run_and_resume("unet", 30, keys).back()["iou"], 0.9);
}

TEST_F(Recipes, HourglassDemo) {
  const auto lines = run_and_resume(
      "hourglass_demo", 60,
      {"train_dataset.dataloader.global_batch_size=8", "validation_dataset.args.samples=32"});
  EXPECT_LT(lines.at(1)["joint_error"], 0.8 * lines.at(0)["joint_error"].get<double>());
}

TEST_F(Recipes, TriHornDemo) {
  const auto lines = run_and_resume(
      "trihorn_demo", 40, {"train_dataset.dataloader.global_batch_size=8", "model.args.width=16"},
      {"TRAINER_DATA=data"});
  EXPECT_LT(lines.at(1)["error_mm"], 0.9 * lines.at(0)["error_mm"].get<double>());
}

/// Those that take their own data, on synthetic files of its layout. They are slow tests.
class RecipesForOtherData : public Recipes {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)

  static void expect_to_learn(const std::string& name, int steps, const Words& keys) {
    SCOPED_TRACE(name);
    fs::remove_all("whole");
    fs::remove_all("broken");
    if (!fs::exists("data")) {
      Process(
          {interpreter(), "-I", source_folder() / "tools/gpu_check/synthetic.py", "data", "512"})
          .wait();
    }
    const auto lines = run_and_resume(
        name, steps,
        keys + Words{"meta.use_amp=false",
                     "trainer.train={ log_interval = 5, epochs = false, save_checkpoint_interval = "
                     "false }",
                     "trainer.validation.validation_interval=false"},
        {"TRAINER_DATA=data", "NYU=data/nyu", "ICVL=data/icvl", "MSRA=data/hands-demo",
         "DNS_DATA=data/dns", "MNIST=data/fashion-mnist", "CIFAR10=data/cifar", "HEP_IMAGES=."});
    const std::vector<double> losses = column(metrics("whole", "train"), "loss");
    EXPECT_LT(losses.back(), 0.8 * losses.front());
    EXPECT_LT(lines.at(1)["loss"], lines.at(0)["loss"]);
  }
};

TEST_F(RecipesForOtherData, TriHorn) {
  for (const std::string name : {"trihorn_nyu", "trihorn_icvl", "trihorn_msra"}) {
    expect_to_learn(name, 60,
                    {"model.args={ size = 64, width = 16 }", "optimizer.args.lr=0.003",
                     "train_dataset={ args.size = 64, dataloader.global_batch_size = 8 }",
                     "validation_dataset.args.size=64"});
  }
}

TEST_F(RecipesForOtherData, FastFullSubNet) {
  const Words small = {"train_dataset.args.sub_sample_length=0.3",
                       "train_dataset.dataloader.global_batch_size=4",
                       "trainer.visualization.metrics=['STOI']"};
  expect_to_learn("fast_fullsubnet", 60, small);
  expect_to_learn("fast_fullsubnet_demo", 120, small);
}

TEST_F(RecipesForOtherData, Nersc) {
  python("nersc.py", {"data"});
  const Words small = {"train_dataset.dataloader.batch_size=8"};
  expect_to_learn("nersc_mnist", 60, small);
  expect_to_learn("nersc_cifar10", 80, small + Words{"model.args.width=8"});
  expect_to_learn("nersc_hep_cnn", 60, small);
  EXPECT_GT(summary("whole")["scores"]["auroc"], 0.99);
}

TEST_F(RecipesForOtherData, NerscGan) {
  python("nersc.py", {"data"});
  const std::string images =
      "{ name = 'input', file = 'rpv.npz', shape = [1, 64, 64], scale = 2.5e-7 }";
  const auto lines = run_and_resume(
      "nersc_rpv_gan", 200,
      {"train_dataset.dataloader.batch_size=4", "trainer.args.label_flip_rate=0.05",
       "trainer.train.epochs=false", "trainer.validation.validation_interval=false",
       "validation_dataset={ path = 'data.Arrays', args.arrays = [" + images + "] }"},
      {"RPV_IMAGES=rpv.npz"});
  EXPECT_LT(lines.at(1)["distance"], 0.9 * lines.at(0)["distance"].get<double>());
}

TEST_F(Recipes, ResNet18) {
  if (!fs::exists(data("fashion-mnist"))) {
    GTEST_SKIP() << "it needs: tools/get-data fashion-mnist";
  }
  const auto lines = run_and_resume(
      "resnet18", 40,
      {"model.args.width=8", "scheduler=false", "optimizer.lr=0.01",
       "train_dataset.dataloader.global_batch_size=64", "validation_dataset.args.limit=500"});
  EXPECT_GT(lines.at(1)["accuracy"], 0.5);
}

TEST_F(Recipes, Dcgan) {
  if (!fs::exists(data("fashion-mnist"))) {
    GTEST_SKIP() << "it needs: tools/get-data fashion-mnist";
  }
  const auto lines = run_and_resume(
      "dcgan", 80,
      {"train_dataset.dataloader.global_batch_size=16", "validation_dataset.args.limit=200"});
  EXPECT_LT(lines.at(1)["distance"], 0.9 * lines.at(0)["distance"].get<double>());
}

/// The perplexity of counting pairs of bytes in `training`, with a little smoothing.
double bigram_perplexity(const std::string& training, const std::string& held_out) {
  const auto count_pairs = [](const std::string& text) {
    const at::Tensor bytes = core::tensor_from_bytes(text, at::kByte).to(at::kInt);
    return at::bincount((bytes.slice(0, 0, -1) * 256) + bytes.slice(0, 1), {}, 65536)
        .view({256, 256})
        .to(at::kDouble);
  };
  const at::Tensor seen = count_pairs(training) + 0.01;
  const at::Tensor asked = count_pairs(held_out);
  return std::exp(-((seen / seen.sum(1, true)).log() * asked).sum().item<double>() /
                  asked.sum().item<double>());
}

TEST_F(Recipes, GptDemoBeatsABigramModel) {
  if (!fs::exists(data("text-demo"))) {
    GTEST_SKIP() << "it needs: tools/get-data text-demo";
  }
  const auto lines = run_and_resume("gpt_demo", 320,
                                    {"model.args={ layers = 1, width = 64 }", "optimizer.lr=0.01",
                                     "train_dataset.dataloader.global_batch_size=8"});
  const double bigram =
      bigram_perplexity(read(data("text-demo/train.txt")), read(data("text-demo/held_out.txt")));
  RecordProperty("bigram_perplexity", std::to_string(bigram));
  EXPECT_LT(lines.at(1)["perplexity"], bigram);
}

}  // namespace
}  // namespace trainer::test

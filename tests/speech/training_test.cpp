#include "core/config/expand_path.h"
#include "tests/speech/fixture.h"

namespace trainer::test {
namespace {

bool all_finite(const TensorMap& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) {
    return entry.second.isfinite().all().template item<bool>();
  });
}

TEST_F(Speech, TwoBandGroupsTrainOnABatchOfTwoAndEvaluationKeepsAllBins) {
  train("run", tap("std.mse_loss") + set({"train_dataset.dataloader.global_batch_size=2",
                                          "train_dataset.args.clean_dataset_limit=3"}));
  EXPECT_TRUE(tapped("run").at("bins").equal(at::arange(256).view({128, 2}).t()));
  EXPECT_EQ(tapped("run", 1).at("output").size(2), 257);  // one sample is left

  // In evaluation, the groups have no effect at all.
  train("ungrouped", Words{"-V", "-P", "run"} + set({"model.args.num_groups_in_drop_band=1"}));
  EXPECT_EQ(summary("ungrouped")["scores"], summary("run")["scores"]);
}

TEST_F(Speech, AnAllZeroClipLeavesTheWeightsFinite) {
  write_audio("clean/3.wav", at::zeros({8000}));
  write_audio("noise/1.wav", at::zeros({8000}));
  for (const std::string key :
       {"model.args.norm_type=offline_laplace_norm", "model.args.norm_type=offline_gaussian_norm",
        "model.args.norm_type=cumulative_laplace_norm",
        "model.args.norm_type=cumulative_layer_norm", "model.args.norm_type=forgetting_norm",
        "loss_function.name=si_snr_loss"}) {
    train(key, set({key, "validation_dataset=false", "trainer.train.epochs=3"}));
    EXPECT_TRUE(all_finite(weights(key))) << key;
    EXPECT_EQ(summary(key)["skipped_steps"], 0);
  }
}

TEST_F(Speech, AScoreThatFailsOnOneClipOfFiveIsTheMeanOfFour) {
  write_pair("test", "2", voice(0.2));
  const std::string warnings = train("run", set({"trainer.train.epochs=2"})).err;
  EXPECT_THAT(warnings, has("STOI leaves out test/2: it has under 0.4 s of speech"));
  EXPECT_EQ(warnings.find("leaves out"), warnings.rfind("leaves out"));
  std::vector<Json> files = read_lines("run/scores/step-2.jsonl");
  const Json scores = summary("run")["scores"];
  EXPECT_NEAR(scores["SI_SDR"], at::tensor(column(files, "SI_SDR")).mean().item<double>(), 1e-9);
  EXPECT_TRUE(files.at(2)["STOI"].is_null());
  files.erase(files.begin() + 2);
  EXPECT_NEAR(scores["STOI"], at::tensor(column(files, "STOI")).mean().item<double>(), 1e-9);
}

TEST_F(Speech, Bf16KeepsTheTransformInFp32) {
  const Words flags =
      tap("std.mse_loss") + set({"acoustics={ n_fft = 320, win_length = 320, hop_length = 160 }",
                                 "model.args.num_freqs=161"});
  train("exact", flags);
  for (const std::string cell : {"LSTM", "GRU"}) {
    train(cell, flags + set({"meta.precision=bf16", "model.args.sequence_model=" + cell}));
    EXPECT_EQ(tapped(cell).at("output").scalar_type(), at::kBFloat16);
    EXPECT_TRUE(tapped(cell).at("target").equal(tapped("exact").at("target")));
    EXPECT_GT(metrics(cell, "train").at(0)["grad_norm"], 0);
    EXPECT_TRUE(all_finite(weights(cell)));
  }
  // These two are left to LibTorch's LSTM.
  train("plain", flags + set({"meta.precision=bf16", "meta.fast_kernels=false"}));
  train("half", flags + set({"meta.precision=fp16"}));
  for (const std::string run : {"plain", "half"}) {
    const at::Tensor output = tapped(run).at("output").to(at::kBFloat16);
    EXPECT_TRUE(output.allclose(tapped("LSTM").at("output"), 0, 0.02)) << run;
  }
}

TEST_F(Speech, KeysThatClashAreNamedAtTheStart) {
  EXPECT_THAT(failure(2, "run", set({"acoustics.n_fft=1024"})),
              has("n_fft = 1024 gives 513 bins", "num_freqs is 257"));
  EXPECT_THAT(failure(2, "run", set({"train_dataset.args.sr=8000"})),
              has("acoustics.sr is 16000", "train_dataset.args.sr is 8000"));
  EXPECT_THAT(failure(2, "run", set({"acoustics.hop_length=512"})), has("hop_length < win_length"));
  EXPECT_THAT(failure(2, "run", set({"loss_function.name=mse_los"})), has("std.mse_loss"));
}

TEST_F(Speech, WithoutAPesqScorerItWarnsOnceAndChoosesByStoi) {
  const std::string warnings =
      train("run", Words{"-W", "2"} +
                       set({"trainer.train.epochs=2", "trainer.visualization.metrics=['WB_PESQ']",
                            "trainer.args.pesq_python=no python; here"}))
          .err;
  EXPECT_THAT(warnings, has("no PESQ, since no python; here cannot", "chosen by STOI"));
  EXPECT_EQ(warnings.find("no PESQ"), warnings.rfind("no PESQ"));
  EXPECT_EQ(summary("run")["best_score"],
            std::ranges::max(column(metrics("run", "validation"), "STOI")));
}

TEST_F(Speech, ResumesBitForBit) {
  const Words flags =
      Words{"-W", "2"} + set({"trainer.train={ epochs = 2, save_checkpoint_steps = 1 }",
                              "train_dataset.dataloader.global_batch_size=4"});
  train("whole", flags);
  failure(1, "broken", flags + fault("step = 4, action = 'kill'"));
  write("broken/scores/step-9.jsonl", "from a future that did not happen");
  train("broken", flags + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);
  for (const std::string file : {"/scores/step-2.jsonl", "/scores/step-4.jsonl"}) {
    EXPECT_EQ(read("broken" + file), read("whole" + file));
  }
  EXPECT_FALSE(fs::exists("broken/scores/step-9.jsonl"));
}

TEST_F(SpeechWithPython, PesqThatFailsOnAClipIsNamedAndAResumeKeepsItsFormula) {
  write_pair("test", "2", voice(0.2));
  write("pesq.py", "raise SystemExit('the working directory is no place for modules')");
  EXPECT_THAT(train("run", with_pesq()).err, has("WB_PESQ leaves out test/2", "1/4 of a second"));
  EXPECT_GT(summary("run")["scores"]["NB_PESQ/noisy"], 1);
  EXPECT_THAT(train("run", Words{"-R"} + set({"trainer.train.epochs=2"})).err,
              has("includes WB_PESQ"));
  EXPECT_EQ(summary("run")["best_step"], 1);

  train("plain");
  EXPECT_THAT(train("plain", with_pesq() + Words{"-R"} + set({"trainer.train.epochs=2"})).err,
              has("stays STOI"));
  EXPECT_EQ(summary("plain")["scores"]["score"], summary("plain")["scores"]["STOI"]);
}

TEST_F(SpeechWithPython, APesqScorerThatCrashesIsStartedAgain) {
  write("modules/pesq.py",
        "import os\ndef pesq(rate, clean, scored, mode):\n"
        "    print('chatter')\n    return os.abort() if len(clean) == 25600 else 2.5\n");
  const Outcome outcome =
      trainer(Words{"-C", "base.toml", "-o", "run"} + with_pesq(), {"PYTHONPATH=modules"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, has("WB_PESQ leaves out test/1: the scorer's process ended"));
  EXPECT_EQ(read_lines("run/scores/step-1.jsonl").at(4)["WB_PESQ"], 2.5);
}

TEST_F(SpeechWithPython, TensorBoardGetsExamplesFromEveryRank) {
  train("run", Words{"-W", "2"} + set({"trainer.visualization.n_samples=2",
                                       "validation_dataset.dataloader.batch_size=1"}));
  const Json found = python("events.py", {"run/tensorboard"});
  EXPECT_EQ(found["images"].size(), 2);
  EXPECT_EQ(found["audio"].size(), 6);
  EXPECT_EQ(found["images"].at("test/1/noisy, enhanced, clean")[0]["size"],
            Json::array({3 * 257, 101}));
  EXPECT_EQ(found["audio"].at("test/1/enhanced")[0]["frames"].size(), 25600);
}

class FullSize : public Speech {
 protected:
  FullSize() {
    fs::create_directories("dns/test_set/synthetic");
    fs::rename("clean", "dns/clean");
    fs::rename("noise", "dns/noise");
    write_audio("dns/impulse_responses/room.wav", hiss(0.1) * at::linspace(1, 0, 1600));
    for (const std::string folder : {"with_reverb", "no_reverb"}) {
      write_pair("dns/test_set/synthetic/" + folder, "fileid_0", voice(1));
    }
  }

  /// Trains an epoch on two ranks, and resumes for a second.
  static void train_and_resume(const std::string& config, const Words& keys,
                               const std::string& parameters) {
    for (const int epochs : {1, 2}) {
      const Outcome outcome = trainer(
          Words{"-C", config, "-o", "run", "-W", "2"} + (epochs == 1 ? Words{} : Words{"-R"}) +
              set(keys + Words{c10::str("trainer.train.epochs=", epochs),
                               "train_dataset.dataloader.batch_size=2",
                               "train_dataset.args.clean_dataset_limit=4",
                               "train_dataset.args.sub_sample_length=0.25"}),
          {"DNS_DATA=dns"});
      ASSERT_EQ(outcome.status, 0) << outcome;
      EXPECT_THAT(outcome.out, has(parameters));
    }
    EXPECT_THAT(column(metrics("run", "validation"), "step"), ElementsAre(1, 2));
    EXPECT_TRUE(summary("run")["scores"]["STOI/no_reverb/enhanced"].is_number());
    EXPECT_TRUE(fs::exists("run/checkpoints/best/model.safetensors"));
  }

  static void run_published(const std::string& name) {
    const fs::path config = reference_folder() / "configs/published" / name;
    if (!fs::exists(config)) {
      GTEST_SKIP() << config << " is absent";
    }
    train_and_resume(config,
                     {"train_dataset.args={ clean_dataset = 'dns/clean', noise_dataset = "
                      "'dns/noise', rir_dataset = 'dns/impulse_responses' }",
                      "validation_dataset.args.dataset_dir_list=['dns/test_set/synthetic/"
                      "with_reverb/', 'dns/test_set/synthetic/no_reverb/']"},
                     "5,637,635");
  }
};

TEST_F(FullSize, PublishedConfig) { run_published("train.toml"); }
TEST_F(FullSize, PublishedCumulativeConfig) { run_published("train_cumulativeLaplaceNorm.toml"); }
TEST_F(FullSize, FullSubNetRecipe) { train_and_resume(recipe("fullsubnet"), {}, "5,637,635"); }
TEST_F(FullSize, FastRecipe) { train_and_resume(recipe("fast_fullsubnet"), {}, "6,842,895"); }
TEST_F(FullSize, FullBandRecipe) { train_and_resume(recipe("fullband_baseline"), {}, "6,045,186"); }

TEST_F(Speech, TheDemoRecipeLearnsOnRealSpeech) {
  if (!fs::exists(core::expand_path("${TRAINER_DATA:-~/.cache/trainer}/speech-demo"))) {
    GTEST_SKIP() << "it needs: tools/get-data speech-demo";
  }
  const Outcome outcome =
      trainer(Words{"-C", recipe("fullsubnet_demo"), "-o", "run"} +
              set({"trainer.train.max_steps=40", "trainer.validation.validation_steps=20",
                   "validation_dataset.args.clean_dataset_limit=6"}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::vector<Json> lines = metrics("run", "validation");
  EXPECT_LT(lines.at(1)["loss"], lines.at(0)["loss"]);
  EXPECT_EQ(lines[1]["SI_SDR/noisy"], lines[0]["SI_SDR/noisy"]);
  EXPECT_NEAR(lines[1]["SI_SDR/noisy"], 5, 5);
}

}  // namespace
}  // namespace trainer::test

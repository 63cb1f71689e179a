#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// base.toml trains a tiny TriHorn-Net for one step, on the sets that hands.py writes.
class Hands : public WithPython {
 protected:
  Hands() {
    write("base.toml", c10::str("inherit = '", recipe("trihorn_nyu"), R"('
meta.use_amp = false
msra.test_subject = 6
model.args = { size = 64, width = 4 }
train_dataset = { args.size = 64, dataloader.global_batch_size = 4 }
validation_dataset = { args.size = 64, dataloader.batch_size = 2 }
trainer.train.max_steps = 1
)"));
  }

  static Words on(const std::string& layout) {
    const std::string args = c10::str(".args={ layout = '", layout, "', folder = '", layout, "' }");
    const std::map<std::string, int> joints = {{"nyu", 14}, {"icvl", 16}, {"msra", 21}};
    return set({"train_dataset" + args, "validation_dataset" + args,
                c10::str("model.args.joints=", joints.at(layout))});
  }

  /// All samples of the validation set, with these arguments.
  static TensorMap samples(const std::string& layout, const Words& args) {
    Words keys = {"callbacks.dump.path=probe.Dump",
                  "model={ inherit = false, path = 'probe.Relay' }",
                  "loss_function.path=std.model_loss",
                  "metrics={ inherit = false }",
                  "trainer.validation.monitor=loss",
                  "validation_dataset.dataloader={ batch_size = 500, max_skipped_share = 1 }"};
    for (const std::string& arg : args) {
      keys.push_back("validation_dataset.args." + arg);
    }
    fs::remove_all("dump");
    train("dump", on(layout) + set(keys) + Words{"-V"});
    return weights("dump/validation.pt");
  }

  static void expect_crops(const TensorMap& ours, const at::Tensor& input, const at::Tensor& target,
                           const at::Tensor& visible) {
    ASSERT_EQ(ours.at("input").numel(), input.numel());
    EXPECT_LT((ours.at("input") - input).abs().max().item<double>(), 1e-5);
    EXPECT_LT((ours.at("target") - target).abs().max().item<double>(), 1e-4);
    EXPECT_TRUE(ours.at("visible").eq(visible).all().item<bool>());
    const at::Tensor map = ours.at("to_frame").mT();
    EXPECT_TRUE((ours.at("target").to(at::kDouble).matmul(map.slice(1, 0, 3)) + map.slice(1, 3))
                    .allclose(ours.at("frame_joints"), 0, 1e-3));
  }

  /// The message of a mistake that is found before the first step.
  static std::string refusal(const std::string& layout, const Words& keys = {}) {
    const std::string text = failure(2, "refused", on(layout) + set(keys));
    EXPECT_FALSE(fs::exists("refused/checkpoints/latest"));
    fs::remove_all("refused");
    return text;
  }

  static void replace_in(const fs::path& file, const std::string& old, const std::string& with) {
    std::string text = read(file);
    for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size()) {
      text.replace(at, old.size(), with);
    }
    write(file, text);
  }
};

TEST_F(Hands, EachLayoutHasOpenCvsCrops) {
  python("hands.py", {"sets"});
  const std::map<std::string, std::string> cases = {
      {"test", R"({"size": 128, "rotation_mean": 0, "mirror_chance": 0, "scale_range": [1, 1]})"},
      {"train", R"({"size": 96, "rotation_mean": -131.7, "mirror_chance": 1,
                    "scale_range": [1.13, 1.13], "scale_chance": 1})"}};
  for (const std::string layout : {"nyu", "icvl", "msra"}) {
    for (const auto& [part, text] : cases) {
      SCOPED_TRACE(c10::str(layout, " ", part));
      python("hands.py", {"crops", layout, part, text});
      Words args = {"part=" + part};
      const Json given = Json::parse(text);
      for (const auto& [key, value] : given.items()) {
        args.push_back(key + "=" + value.dump());
      }
      const TensorMap expected = weights("expected.safetensors");
      EXPECT_THAT(expected.at("visible").mean().item<double>(),
                  AllOf(::testing::Gt(0.1), ::testing::Lt(0.9)));
      expect_crops(samples(layout, args), expected.at("input"), expected.at("target"),
                   expected.at("visible"));
    }
  }
}

TEST_F(Hands, ReferenceCrops) {
  const fs::path folder = reference_folder().parent_path() / "trihorn";
  if (!fs::exists(folder)) {
    GTEST_SKIP() << folder << " is absent";
  }
  const TensorMap expected = weights(folder / "crop.safetensors");
  for (const std::string name : {"plain", "augmented", "centre_of_mass"}) {
    SCOPED_TRACE(name);
    const Json facts = python("hands.py", {"reference", folder, name});
    const double scale = facts.value("scale", 1.0);
    expect_crops(samples(facts["camera"] == "NYU" ? "nyu" : "msra",
                         {"size=128", "cube=" + facts["cube"].dump(), "scale_chance=1",
                          c10::str("rotation_mean=", facts.value("degrees", 0.0)),
                          c10::str("scale_range=[", scale, ", ", scale, "]")}),
                 expected.at(name + ".crop"), expected.at(name + ".joints"),
                 expected.at(name + ".visible"));
  }
}

TEST_F(Hands, RandomAugmentationsHaveTheirDistributions) {
  // The same frame many times.
  python("hands.py", {"sets"});
  const std::string labels = read("icvl/Testing/test_seq_1.txt");
  std::string lines;
  for (int copy = 0; copy < 500; ++copy) {
    lines += labels.substr(0, labels.find('\n') + 1);
  }
  write("icvl/Testing/test_seq_1.txt", lines);
  write("icvl/Testing/test_seq_2.txt", lines);
  const auto mean = [](const at::Tensor& values) {
    return values.to(at::kDouble).mean().item<double>();
  };
  const TensorMap plain = samples("icvl", {});

  const at::Tensor dropped = samples("icvl", {"pix_dropout=0.15"}).at("input");
  EXPECT_TRUE((dropped.eq(plain.at("input")) | dropped.eq(1)).all().item<bool>());
  const at::Tensor lost = 1 - (dropped.ne(1).sum({1, 2, 3}) / plain.at("input")[0].ne(1).sum());
  EXPECT_NEAR(mean(lost > 0), 0.7, 0.05);
  EXPECT_NEAR(mean(lost), 0.7 * 0.075, 0.005);
  EXPECT_NEAR(lost.max().item<double>(), 0.145, 0.005);

  const at::Tensor maps = samples("icvl", {"center_jitter=8", "rotation_mean=-45",
                                           "rotation_deviation=30", "scale_range=[0.8, 1.2]"})
                              .at("to_frame");
  const auto entry = [&](int64_t row, int64_t column) {
    return maps.select(1, row).select(1, column);
  };
  const at::Tensor degrees = at::atan2(entry(1, 0), entry(0, 0)).rad2deg();
  EXPECT_NEAR(mean(degrees), -45, 3);
  EXPECT_NEAR(degrees.std().item<double>(), 30, 3);
  const at::Tensor scales = 140 / entry(2, 2);
  EXPECT_NEAR(mean(scales.ne(1)), 0.7, 0.05);
  EXPECT_NEAR((scales - 1).abs().max().item<double>(), 0.195, 0.005);
  const at::Tensor shifts = (entry(2, 3) - plain.at("to_frame")[0][2][3]).abs();
  EXPECT_NEAR(shifts.max().item<double>(), 8, 1e-9);
  EXPECT_NEAR(mean(shifts > 7.999), 0.182, 0.04);  // the share of a normal beyond 8 / 6
}

TEST_F(Hands, NyusSecondTestPersonHasASmallerCube) {
  python("hands.py", {"sets"});
  ASSERT_EQ(script(R"sh(python -c "
import numpy, scipy.io
scipy.io.savemat('nyu/test/joint_data.mat', {'joint_uvd': numpy.full((1, 2442, 36, 3), 400, 'f4')})"
)sh",
                   with_python())
                .status,
            0);
  const TensorMap all = samples(
      "nyu", {"center=joint", "size=8", "camera=[100, 100, 1, 1]", "allow_missing_frames=true"});
  EXPECT_TRUE(all.at("cube").slice(0, 2439).allclose(at::tensor({280.F, 233.3333F, 233.3333F})));
}

TEST_F(Hands, ScoresAreThoseOfThePredictionsOnAnyNumberOfRanks) {
  python("hands.py", {"sets"});
  for (const std::string layout : {"nyu", "icvl", "msra"}) {
    train(layout + "-run", on(layout) + Words{"-W", "2"});
    const Json expected = python("hands.py", {"score", layout, layout + "-run/predictions.txt"});
    const double between =
        (expected["worst"][1].get<double>() + expected["worst"][2].get<double>()) / 2;
    train(layout + "-again",
          on(layout) + Words{"-V", "-P", layout + "-run"} +
              set({c10::str("metrics.error_mm.args={ each_joint = true, within = [", between,
                            "] }")}));
    const Json scores = summary(layout + "-again")["scores"];
    EXPECT_NEAR(summary(layout + "-run")["scores"]["error_mm"], expected["mean"], 2e-3);
    EXPECT_NEAR(scores["error_mm"], expected["mean"], 2e-3);
    EXPECT_EQ(scores.at(c10::str("error_mm/within_", between, "mm")), 0.4);
    if (layout == "nyu") {
      EXPECT_NEAR(scores["error_mm/joint_13"], expected["last"], 2e-3);
    }
  }
}

TEST_F(Hands, PredictTakesLabelFilesAndSingleFrames) {
  python("hands.py", {"sets"});
  const auto numbers = [](const std::string& text) {
    std::istringstream words(text);
    return at::tensor(std::vector<double>(std::istream_iterator<double>(words), {}));
  };
  const auto expect_lines = [&](const std::string& layout, const std::string& input,
                                const std::string& result, int64_t first, int64_t count) {
    const Outcome outcome = trainer({"-P", layout + "-run", "--predict", input, "-o", "out"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    const at::Tensor all = numbers(read(layout + "-run/predictions.txt")).view({5, -1});
    EXPECT_TRUE(numbers(read("out/" + result))
                    .view({count, -1})
                    .allclose(all.narrow(0, first, count), 0, 2e-3))
        << input;
  };
  for (const std::string layout : {"nyu", "icvl", "msra"}) {
    train(layout + "-run", on(layout));
  }
  expect_lines("nyu", "nyu/test", "joint_data.txt", 0, 5);
  expect_lines("icvl", "icvl/Testing/test_seq_2.txt", "test_seq_2.txt", 2, 3);
  expect_lines("icvl", "icvl/Testing/Depth/test_seq_1/image_0001.png", "image_0001.txt", 1, 1);
  expect_lines("msra", "msra/P6/I/joint.txt", "joint.txt", 2, 3);
  expect_lines("msra", "msra/P6/9/000001_depth.bin", "000001_depth.txt", 1, 1);
  fs::copy("nyu/test/depth_1_0000001.png", "alone.png");
  EXPECT_THAT(trainer({"-P", "nyu-run", "--predict", "alone.png", "-o", "out"}).err,
              has("centre of a single frame", "center = \"mass\""));
}

TEST_F(Hands, MistakesInTheFilesAreNamedBeforeTheFirstStep) {
  python("hands.py", {"sets"});
  EXPECT_THAT(refusal("nyu", {"model.args.joints=16"}),
              has("finds 16 joints, and the data has 14"));
  EXPECT_THAT(refusal("nyu", {"train_dataset.args.layout=icvl"}), has("nyu/Training/labels.txt"));
  EXPECT_THAT(refusal("nyu", {"train_dataset.args.layout=msra"}), has("has no training frames"));

  fs::remove("nyu/center_test_refined.txt");
  EXPECT_THAT(refusal("nyu"), has("center_test_refined.txt does not exist", "too good"));
  write("nyu/center_train_refined.txt", "1 2 700\n");
  EXPECT_THAT(refusal("nyu"), has("has 1 centres, and the labels are for 5 frames"));
  fs::rename("nyu/train/depth_1_0000004.png", "nyu/train/depth_1_0000006.png");
  EXPECT_THAT(refusal("nyu"), has("has labels for 5 frames, and there are more", "0000006.png"));
  fs::remove("nyu/train/depth_1_0000006.png");
  EXPECT_THAT(refusal("nyu"), has("1 is missing", "depth_1_0000004.png"));
  const std::string mat = read("nyu/train/joint_data.mat");
  for (const std::size_t size : {std::size_t{50}, mat.size() / 4}) {
    write("nyu/train/joint_data.mat", mat.substr(0, size));
    EXPECT_THAT(refusal("nyu"),
                has("joint_data.mat is ", size > 128 ? "cut short" : "not a MATLAB file"))
        << size;
  }
  // This one is not compressed.
  const std::string plain = read("nyu/test/joint_data.mat");
  write("nyu/train/joint_data.mat", plain.substr(0, plain.size() / 4));
  EXPECT_THAT(refusal("nyu"), has("joint_data.mat is damaged"));

  replace_in("icvl/Testing/test_seq_2.txt", "0001.png", "0001.png 1 2 3");
  EXPECT_THAT(refusal("icvl"), has("test_seq_2.txt:2: the line has 51 numbers", "16 joints"));
  write("icvl/Testing/test_seq_1.txt", "\n");
  EXPECT_THAT(refusal("icvl"), has("test_seq_1.txt lists no frames"));
  replace_in("icvl/Training/labels.txt", "0002.png ", "0002.png 1,5 ");
  EXPECT_THAT(refusal("icvl"), has("labels.txt:7: \"1,5\" is not a finite number"));

  write("msra/P6/I/joint.txt", "4" + read("msra/P6/I/joint.txt").substr(1));
  EXPECT_THAT(refusal("msra"),
              has("P6/I/joint.txt has labels for 3 frames, and its first line says 4",
                  "P0 has 2 folders of gestures"));
  fs::remove("msra/P3/9/000000_depth.bin");
  EXPECT_THAT(refusal("msra"), has("1 is missing", "P3/9/000000_depth.bin"));
}

TEST_F(Hands, OnlyFoldersOfIcvlsAnglesAreRotatedCopies) {
  python("hands.py", {"sets"});
  replace_in("icvl/Training/labels.txt", "\n45/", "\n01/");
  fs::create_directory_symlink(".", "icvl/Training/Depth/01");
  EXPECT_EQ(samples("icvl", {"part=train"}).at("input").size(0), 10);
}

TEST_F(Hands, LabelsCanBeSavedByAnyEditor) {
  python("hands.py", {"sets"});
  const TensorMap clean = samples("icvl", {});
  replace_in("icvl/Testing/test_seq_1.txt", "\r\r\n", "\r");
  replace_in("icvl/Testing/test_seq_2.txt", " ", " \t");
  write("icvl/Testing/test_seq_2.txt",
        "\xEF\xBB\xBF" + read("icvl/Testing/test_seq_2.txt") + "\n \n");
  EXPECT_EQ(largest_difference(clean, samples("icvl", {})), 0);
}

TEST_F(Hands, AFrameThatCannotBeUsedIsNamedAndKeepsItsLine) {
  python("hands.py", {"sets"});
  fs::resize_file("msra/P6/9/000001_depth.bin", 100);
  EXPECT_THAT(
      train("run", on("msra") + set({"validation_dataset.dataloader.max_skipped_share=0.5"})).err,
      has("000001_depth.bin does not have the", "skipped"));
  const Words lines = core::split(read("run/predictions.txt"), '\n');
  EXPECT_THAT(lines.at(0) + lines.at(2) + lines.at(4), Not(has("nan")));
  EXPECT_THAT(lines.at(0),
              ::testing::MatchesRegex(R"((-?[0-9]+\.[0-9]{3} ){62}-?[0-9]+\.[0-9]{3})"));
  EXPECT_TRUE(lines.at(1).starts_with("nan nan"));
  EXPECT_THAT(
      attempt("far",
              on("icvl") + set({"train_dataset.args={ max_depth = 9, on_bad_image = 'stop' }"}))
          .err,
      has(".png cannot be used: it has no reading within max_depth"));
}

TEST_F(Hands, LeavingOutEachSubjectPoolsAllFrames) {
  python("hands.py", {"sets"});
  fs::remove_all("msra/P2/I");
  const Words loop = surroundings() +
                     Words{source_folder() / "tools/leave-one-subject-out", "all runs",
                           build_folder() / "bin/trainer", "-C", "base.toml"} +
                     on("msra");
  const Outcome outcome = Process(loop).wait();
  ASSERT_EQ(outcome.status, 0) << outcome;
  double total = 0;
  std::string predictions;
  for (int subject = 0; subject < 9; ++subject) {
    const fs::path run = c10::str("all runs/P", subject);
    total += (subject == 2 ? 2 : 5) * summary(run)["scores"]["error_mm"].get<double>();
    predictions += read(run / "predictions.txt");
  }
  EXPECT_THAT(outcome.out, has(fmt::format("all         42 {:9.3f}\n", total / 42)));
  EXPECT_EQ(read("all runs/predictions.txt"), predictions);
  EXPECT_EQ(Process(loop).wait().out, outcome.out);
  EXPECT_THAT(outcome.err, AllOf(has("76,375"), Not(has("test_subject"))));
  EXPECT_THAT(train("seen", on("msra") + Words{"-V", "-P", "all runs/P3"}).err,
              has("were trained on P6", "set msra.test_subject = 3"));
  EXPECT_THAT(train("unseen", on("msra") + Words{"-V", "-P", "all runs/P6"}).err,
              Not(has("test_subject")));
  write_weights("foreign.safetensors", weights("all runs/P3"));
  EXPECT_THAT(train("foreign", on("msra") + Words{"-V", "-P", "foreign.safetensors"}).err,
              has("scoring P6", "do not say which subject"));
}

}  // namespace
}  // namespace trainer::test

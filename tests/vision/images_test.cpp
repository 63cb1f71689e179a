#include <set>

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// base.toml trains a ResNet on the files of images/, in one batch. It is so narrow that its
/// shortcuts would crash oneDNN in the channels-last layout.
class Images : public WithPython {
 protected:
  Images() {
    write("base.toml", R"([train_dataset]
path = "vision.ImageFolder"
args = { root = "images", size = 20 }
dataloader = { batch_size = 100, shuffle = false }

[model]
path = "vision.ResNet"
args = { width = 2, num_classes = 10, stem = "small" }

[loss_function]
path = "probe.Tap"
args.loss.path = "std.cross_entropy"
)");
  }
  void SetUp() override {}

  static void write_image(const fs::path& file, const at::Tensor& image) {
    write(file, png_of(image));
  }

  static TensorMap first_batch(const Words& keys) {
    fs::remove_all("run");
    train("run", set(keys));
    return tapped("run");
  }

  /// Many draws of one image.
  static at::Tensor augmented(const at::Tensor& image, const std::string& arguments) {
    for (int number = 0; number < 64; ++number) {
      write_image(c10::str("images/a/", number, ".png"), image);
    }
    return first_batch({"train_dataset.args={ " + arguments + " }"}).at("input");
  }
};

TEST_F(Images, AreNumberedByTheirFoldersAndABadOneIsNotCounted) {
  write_image("images/cat/1.png", at::full({20, 20}, 0.2));
  write_image("elsewhere/1.png", at::full({20, 20}, 0.6));
  fs::create_directory("images/dog");
  fs::create_directory_symlink("../../elsewhere", "images/dog/linked");
  fs::create_directory_symlink("../images/dog", "elsewhere/back");
  write("images/cat/2.png", read("images/cat/1.png").substr(0, 50));
  write("images/dog/notes.txt", "not an image");
  write("images/.cache/1.png", "hidden");
  const TensorMap batch = first_batch({"train_dataset.args={ mean = [0.2, 0.2, 0], std = 0.5 }"});
  EXPECT_TRUE(batch.at("target").equal(at::tensor({0, -100, 1}, at::kLong)));
  EXPECT_TRUE(batch.at("input")[2].mean({1, 2}).allclose(at::tensor({0.8F, 0.8F, 1.2F})));
  EXPECT_THAT(read("run/logs/rank0.log"), has("cat/2.png cannot be read: it is truncated",
                                              "end in \".txt\": 1", "1 dog", "num_classes is 10"));
  EXPECT_THAT(failure(2, "few", set({"model.args.num_classes=1"})), has("has 2 classes"));
  EXPECT_THAT(failure(1, "stops", set({"train_dataset.args.on_bad_image=stop"})), has("cat/2.png"));
}

TEST_F(Images, AreFlippedShiftedCroppedAndJittered) {
  const at::Tensor ramp = (at::arange(1, 21) * 12).to(at::kByte).expand({20, 20});
  const at::Tensor unit = ramp / 255;
  int mirrored = 0;
  for (const at::Tensor& image : augmented(ramp, "flip = true").unbind()) {
    mirrored += image[0].equal(unit.flip(1)) ? 1 : 0;
    EXPECT_TRUE(image[0].equal(unit) || image[0].equal(unit.flip(1)));
  }
  EXPECT_NEAR(mirrored, 32, 14);

  std::set<int64_t> shifts;
  for (const at::Tensor& image : augmented(ramp, "crop_padding = 2").unbind()) {
    shifts.insert(std::llround(image[0][10][10].item<double>() * 255 / 12) - 11);
  }
  EXPECT_THAT(shifts, ElementsAre(-2, -1, 0, 1, 2));

  // The ramp's span shows how wide the crop was: a quarter of the area is 9 columns or more.
  const at::Tensor crops = augmented(ramp, "min_crop_area = 0.25");
  const at::Tensor columns = ((crops.amax({1, 2, 3}) - crops.amin({1, 2, 3})) * 255 / 12) + 1;
  EXPECT_THAT(columns.min().item<double>(), AllOf(::testing::Gt(8.5), ::testing::Lt(13)));
  EXPECT_GT(columns.max().item<double>(), 18);

  const at::Tensor levels =
      augmented(at::full({20, 20}, 0.4), "color_jitter = 0.5").mean({1, 2, 3});
  EXPECT_NEAR(levels.min().item<double>(), 0.22, 0.021);
  EXPECT_NEAR(levels.max().item<double>(), 0.58, 0.021);
}

TEST_F(Images, OfCifar10TrainWithItsRecipe) {
  const at::Tensor records = at::randint(10, {2, 3073}, at::kByte);
  const std::string bytes(static_cast<const char*>(records.const_data_ptr()), records.nbytes());
  for (const std::string name : {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4",
                                 "data_batch_5", "test_batch"}) {
    write(name + ".bin", bytes);
  }
  const Words cifar = {"train_dataset.path=vision.Cifar10",
                       "train_dataset.args={ inherit = false, files = 'test_batch.bin' }"};
  const TensorMap batch = first_batch(cifar);
  EXPECT_TRUE(batch.at("target").equal(records.select(1, 0).to(at::kLong)));
  EXPECT_TRUE(batch.at("input").equal(records.slice(1, 1).reshape({2, 3, 32, 32}) / 255));

  const Outcome outcome =
      trainer(Words{"-C", recipe("resnet18_cifar10"), "--dry-run"}, {"CIFAR10=."});
  EXPECT_THAT(outcome.out, has("11,173,962", "the dry run passed")) << outcome;
  write("test_batch.bin", bytes + "x");
  EXPECT_THAT(failure(2, "cut", set(cifar)), has("test_batch.bin is not a whole file"));
}

class ImagesWithPython : public Images {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)

  static void expect_torchvisions_logits(const std::string& depth, const std::string& file) {
    train(depth, Words{"-P", file, "--predict", "inputs.safetensors"} +
                     set({"model.args={ inherit = false, depth = " + depth + " }"}));
    std::vector<at::Tensor> rows;
    for (const Json& line : read_lines(depth + "/inputs.jsonl")) {
      rows.push_back(at::tensor(line["output"].get<std::vector<double>>()));
    }
    const double error =
        largest_difference({{"output", at::stack(rows)}}, weights("expected.safetensors"));
    RecordProperty("largest_error", c10::str(error));
    EXPECT_LT(error, 1e-3) << depth;
  }
};

TEST_F(ImagesWithPython, OfEveryKindGivePillowsPixels) {
  python("images.py", {"files"});
  const at::Tensor ours = first_batch({"train_dataset.args.resize=24"}).at("input");
  const at::Tensor errors =
      (ours - weights("expected.safetensors").at("input")).abs().amax({1, 2, 3});
  EXPECT_LT(errors.max().item<double>(), 2.5 / 255) << errors;

  const std::string jpeg = read("images/only/turned 1.jpg");
  write("images/only/turned 1.jpg", jpeg.substr(0, jpeg.size() - 100));
  EXPECT_THAT(train("cut").err, has("turned 1.jpg cannot be read"));
}

TEST_F(ImagesWithPython, CroppedWhileDecodingAreTheWholeImagesCrops) {
  python("images.py", {"twins"});
  const auto differences = [](const std::string& size) {
    const std::string args = "train_dataset.args={ min_crop_area = 0.02, size = " + size + " }";
    const at::Tensor cropped = first_batch({args, "model.args.stem=imagenet"}).at("input");
    return (cropped -
            first_batch({args, "model.args.stem=imagenet", "train_dataset.args.root=twins"})
                .at("input"))
               .abs() *
           255;
  };
  EXPECT_EQ(differences("54").max().item<double>(), 0);
  // For so small a result, most crops are decoded at a lower resolution, down to an eighth. That
  // moves their edges by up to 4 pixels, in which the red and green ramps rise by up to 5 levels.
  const at::Tensor scaled = differences("10").narrow(1, 0, 2);
  EXPECT_THAT(scaled.mean().item<double>(), AllOf(::testing::Gt(0), ::testing::Lt(2.5)));
  // The noise of the picture adds as much again.
  EXPECT_LT(scaled.max().item<double>(), 10);
}

TEST_F(ImagesWithPython, AreReadWholeOrNamed) {
  const Words names = python("images.py", {"damaged"});
  for (const std::string area : {"false", "0.01"}) {
    const std::string warnings = train(area, set({"train_dataset.dataloader.max_skipped_share=1",
                                                  "train_dataset.args.min_crop_area=" + area}))
                                     .err;
    for (const std::string& name : names) {
      EXPECT_EQ(warnings.find("/" + name + " cannot be read") == std::string::npos,
                name.starts_with("whole"))
          << name << "\n"
          << warnings;
    }
    EXPECT_EQ(summary(area)["samples"], 2);
    EXPECT_THAT(warnings,
                has("several pages", "an animation", "not unsigned integers", "a GIF image"));
  }
}

TEST_F(ImagesWithPython, ResNetsMatchTorchvision) {
  for (const std::string depth : {"34", "50"}) {
    python("images.py", {"resnet", depth});
    expect_torchvisions_logits(depth, "weights.safetensors");
  }
}

TEST_F(ImagesWithPython, PublicResNet18MatchesTorchvisionAndFineTunes) {
  const Json file = python("hub.py", {"timm/resnet18.a1_in1k"});
  if (file.is_null()) {
    GTEST_SKIP() << "timm/resnet18.a1_in1k cannot be downloaded";
  }
  python("images.py", {"resnet", "18", file});
  expect_torchvisions_logits("18", file);

  const at::Tensor stripes = (at::arange(64) % 8 < 4).expand({64, 64});
  for (const std::string name : {"train/*/1.png", "train/*/2.png", "val/*/1.png"}) {
    write_image(std::string(name).replace(name.find('*'), 1, "upright"),
                (0.7 * stripes) + (0.3 * at::rand({64, 64})));
    write_image(std::string(name).replace(name.find('*'), 1, "level"),
                (0.7 * stripes.t()) + (0.3 * at::rand({64, 64})));
  }
  const Outcome outcome =
      trainer(Words{"-C", recipe("resnet18_finetune"), "-P", file, "-o", "run"} +
                  set({"model.args.num_classes=2", "scheduler=false",
                       "trainer.train={ epochs = 25, save_checkpoint_interval = false }",
                       "trainer.validation.validation_interval=false"}),
              {"IMAGES=."});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(summary("run")["scores"]["accuracy"], 1);
  EXPECT_LT(
      (weights("run").at("conv1.weight") - weights(file.get<std::string>()).at("conv1.weight"))
          .abs()
          .max()
          .item<double>(),
      0.01);
}

TEST_F(ImagesWithPython, PredictionsAndAGansSamplesReachTensorBoard) {
  const std::string data =
      "={ inherit = false, path = 'std.RandomData', args = { size = 4, shape = [3, 8, 8] } }";
  train("run", set({"train_dataset" + data, "validation_dataset" + data,
                    "metrics.shown.path=vision.SamplePredictions"}));
  EXPECT_EQ(python("events.py", {"run/tensorboard"})["images"].at("predictions")[0]["size"],
            Json::array({2 * (8 + 7 + 2), 2 * (8 + 2)}));
  train("gan", set({"train_dataset" + data, "model=false",
                    "trainer={ path = 'vision.GAN', args.grid_images = 5 }",
                    "models.generator={ path = 'vision.Generator', args.size = 8 }",
                    "optimizers.generator.lr=0.1",
                    "models.discriminator={ path = 'vision.Discriminator', args.size = 8 }",
                    "optimizers.discriminator.lr=0.1"}));
  EXPECT_EQ(python("events.py", {"gan/tensorboard"})["images"].at("samples")[0]["size"],
            Json::array({20, 30}));
}

}  // namespace
}  // namespace trainer::test

// What a checkpoint knows of its classes and its data, and folders as people have them.

#include "tests/support/end_to_end.h"
#include "tools/common/weights/weights.h"

namespace trainer::test {
namespace {

/// base.toml learns the colours of train/ without a miss, and validates on val/.
class Classes : public WithPython {
 protected:
  Classes() {
    write("base.toml", R"([train_dataset]
path = "vision.ImageFolder"
args = { root = "train", size = 2 }
dataloader.global_batch_size = 6

[validation_dataset]
path = "vision.ImageFolder"
args = { root = "val", size = 2 }

[model]
path = "vision.MLP"
args = { in_features = 12, hidden = [16], num_classes = 3 }

[loss_function]
path = "std.cross_entropy"

[metrics.accuracy]
path = "std.Accuracy"

[optimizer]
lr = 0.05

[trainer]
train.epochs = 8
validation = { monitor = "accuracy", save_max_metric_score = true }
)");
    fill("train", 4);
    fill("val", 2);
  }
  void SetUp() override {}

  /// Class 0 is blue, class 1 green, and class 2 red.
  static std::string picture(int number) {
    const at::Tensor image = at::zeros({3, 2, 2});
    image[2 - number].fill_(1);
    return png_of(image);
  }

  static void fill(const fs::path& root, int count) {
    for (int number = 0; const char* name : {"blue", "green", "red"}) {
      for (int copy = 0; copy < count; ++copy) {
        write(root / name / c10::str(copy, ".png"), picture(number));
      }
      ++number;
    }
  }

  static void damage(const fs::path& folder, int count) {
    for (int copy = 0; copy < count; ++copy) {
      write(folder / c10::str(copy, ".png"), "");
    }
  }
};

TEST_F(Classes, KeepTheirNumbersAndNamesInScoresPredictionsAndExports) {
  train("run");
  fs::remove_all("train");
  fs::remove_all("val/blue");
  for (const std::string source : {"run", "weights.pt", "weights.safetensors"}) {
    if (source != "run") {
      ASSERT_EQ(trainer({"--export", "run/checkpoints/best", "-o", source}).status, 0);
    }
    EXPECT_THAT(train("scores of " + source, {"-V", "-P", source, "-W", "2"}).err,
                has("have no image in", "val:\n  blue"));
    EXPECT_EQ(summary("scores of " + source)["scores"]["accuracy"], 1);
    train("out of " + source, {"-P", source, "--predict", "val"});
    EXPECT_EQ(read_lines("out of " + source + "/red/0.jsonl").at(0)["class"], "red");
  }
  EXPECT_THAT(train("run", {"-V", "-R"}).out, has("accuracy 1.000"));
  EXPECT_THAT(
      failure(2, "listed",
              Words{"-V", "-P", "run"} + set({"validation_dataset.args.classes=['green', 'red']"})),
      has("class 0 was blue and is now green"));
  write("val/amber/0.png", picture(0));
  EXPECT_THAT(failure(2, "more", {"-V", "-P", "run"}), has("not trained for", "amber"));
}

TEST_F(Classes, OfWeightsWithoutNamesAreCounted) {
  const Words unnamed =
      set({"train_dataset={ inherit = false, path = 'std.RandomData', args = { size = 4, shape = "
           "[12], num_classes = 3 } }"});
  train("run", unnamed);
  fs::remove_all("val/blue");
  EXPECT_THAT(train("scores", {"-V", "-P", "run"}).err,
              has("has 2 classes, and the model 3 outputs"));
}

TEST_F(Classes, ThatChangeAreNamedByResumingAndPreloading) {
  train("run");
  const auto rename = [](const std::string& from, const std::string& to) {
    fs::rename("train/" + from, "train/" + to);
    fs::rename("val/" + from, "val/" + to);
  };
  rename("blue", "azure");
  EXPECT_THAT(train("run", {"-R"}).err, has("class 0 was blue and is now azure"));
  rename("azure", "sky");
  EXPECT_THAT(failure(2, "run", {"-R"}), has("class 2 was red and is now sky"));
  EXPECT_THAT(train("next", {"-P", "run"}).err, has("trained for other classes", "layers.3.bias"));
  EXPECT_THAT(
      train("new head", Words{"-P", "run"} + set({"meta.preload_except=['layers.3.*']"})).err,
      Not(has("other classes")));
}

TEST_F(Classes, DataThatMovesIsTheSameAndDataThatChangesIsNot) {
  train("run");
  fs::copy("val", "elsewhere", fs::copy_options::recursive);
  const Words moved = Words{"-R"} + set({"validation_dataset.args.root=elsewhere"});
  EXPECT_THAT(train("run", moved).err, AllOf(Not(has("afresh")), Not(has("other data"))));

  // The names and the number of files stay.
  write("train/red/3.png", picture(1));
  write("elsewhere/red/1.png", picture(0));
  EXPECT_THAT(train("run", moved + set({"trainer.train.epochs=9"})).err,
              has("training set has other data", "validation set's data has changed"));
  EXPECT_NEAR(summary("run")["best_score"], 5.0 / 6, 1e-9);
}

TEST_F(Classes, SkippedSamplesAreCountedOnAnyRankAndAcrossAResume) {
  damage("train/red", 2);
  damage("val/green", 1);
  const Words flags = Words{"-W", "2"} + set({"trainer.train.log_interval=1"});
  train("unbroken", flags);
  EXPECT_EQ(summary("unbroken")["samples"], 8 * 10);
  EXPECT_EQ(metrics("unbroken", "train").back()["host/skipped_samples"], 8 * 2);
  const Json scored = metrics("unbroken", "validation").back();
  EXPECT_EQ(scored["samples"], 5);
  EXPECT_EQ(scored["host/skipped_samples"], 1);

  failure(143, "run", flags + fault("step = 3, action = 'sigterm'"));
  train("run", flags + Words{"-R"});
  EXPECT_EQ(column(metrics("run", "train"), "samples"),
            column(metrics("unbroken", "train"), "samples"));
}

TEST_F(Classes, TooManySkippedSamplesStopTheRun) {
  fill("many", 70);
  damage("many/red", 21);
  for (const std::string table : {"train_dataset", "validation_dataset"}) {
    const Words flags = set({table + ".args.root=many", "trainer.train.epochs=1"});
    write("many/green/0.png", picture(1));
    train(table + " at the limit", flags);
    damage("many/green", 1);
    EXPECT_THAT(failure(1, table, flags),
                has("22 of 210 samples", table + ".dataloader.max_skipped_share"));
    train(table + " allowed", flags + set({table + ".dataloader.max_skipped_share=0.2"}));
  }
  damage("many/blue", 70);
  EXPECT_THAT(
      failure(1, "short",
              set({"train_dataset={ args.root = 'many', dataloader.shuffle = false }",
                   "train_dataset.dataloader.max_skipped_share=0.5", "trainer.train.max_steps=4"})),
      has("24 of 24 samples"));
}

TEST_F(Classes, LitterIsNoClassAndAllElseThatIsLeftOutIsNamed) {
  train("clean");
  for (const std::string litter :
       {"__MACOSX/red/._0.png", "@eaDir/x.png", "red/@eaDir/0.png/thumbnail.jpg", "red/._0.png",
        "red/Thumbs.db", ".DS_Store", "red/.ipynb_checkpoints/0-checkpoint.png"}) {
    write("train/" + litter, picture(0));
  }
  EXPECT_EQ(train("littered").err, "");
  EXPECT_EQ(largest_difference(weights("littered"), weights("clean")), 0);

  for (const std::string other : {"loose.png", "red/moving.gif", "red/bare", "red/.secret.png"}) {
    write("train/" + other, picture(0));
  }
  fs::create_directory_symlink("/no/such/disk", "train/amber");
  EXPECT_THAT(train("others").err, has("train/loose.png", "red/moving.gif", "red/bare",
                                       "red/.secret.png", "train/amber"));
  EXPECT_EQ(largest_difference(weights("others"), weights("clean")), 0);
}

TEST_F(Classes, ALinkBackToTheRootAddsNoImages) {
  const Words wider = set({"model.args.num_classes=4"});
  train("clean", wider);
  fs::create_directory_symlink(".", "train/zall");
  EXPECT_THAT(train("linked", wider).err, has("no image in", "zall"));
  EXPECT_EQ(largest_difference(weights("linked"), weights("clean")), 0);
}

TEST_F(Classes, ARunOfTheFirstReleaseKeepsItsListing) {
  write("train/__MACOSX/._0.png", "");
  write("val/__MACOSX/._0.png", "");
  write("train/red/unseen.webp", picture(2));
  const Words wider = set({"model.args.num_classes=4"});
  const Words old = wider + set({"train_dataset.args.list_as_in_1_0=true",
                                 "validation_dataset.args.list_as_in_1_0=true"});
  train("unbroken", old);
  train("run", old + set({"trainer.train.epochs=2"}));
  ASSERT_EQ(script("sed -i /list_as_in_1_0/d run/config.toml").status, 0);
  train("run", wider + Words{"-R"} + set({"trainer.train.epochs=4"}));
  train("run", wider + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("run"), weights("unbroken")), 0);
}

TEST_F(Classes, PredictionFollowsLinksAndNamesWhatItPassesOver) {
  train("run");
  fs::rename("val/green", "far");
  fs::create_directory_symlink("../far", "val/green");
  fs::create_directory_symlink("../val", "far/back");
  write("val/red/moving.gif", "GIF89a");
  EXPECT_THAT(train("val/out", {"-P", "run", "--predict", "val"}).err, has("moving.gif"));
  EXPECT_EQ(read_lines("val/out/green/1.jsonl").at(0)["class"], "green");
}

class ClassesWithPython : public Classes {
 protected:
  void SetUp() override { WithPython::SetUp(); }  // NOLINT(bugprone-parent-virtual-call)
};

TEST_F(ClassesWithPython, NamesAreReadFromBothKindsOfExport) {
  train("run");
  for (const std::string file : {"weights.pt", "weights.safetensors"}) {
    ASSERT_EQ(trainer({"--export", "run", "-o", file}).status, 0);
    EXPECT_EQ(python("images.py", {"names", file}), Json::array({"blue", "green", "red"}));
    train(file + " out", {"-P", file, "--predict", "val"});
    EXPECT_EQ(read_lines(file + " out/green/1.jsonl").at(0)["class"], "green");
  }
}

}  // namespace
}  // namespace trainer::test

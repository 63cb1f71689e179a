#include "core/base/text.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class PredictionTables : public EndToEnd {
 protected:
  PredictionTables() {
    for (const char* file :
         {"=SUM(1)/a.png", "=SUM(1)/b.png", "say \"a, b\"/a.png", "say \"a, b\"/b.png"}) {
      write(fs::path("pets") / file, png_of(at::rand({3, 4, 4})));
    }
    train("run",
          set({"train_dataset={ path = 'vision.ImageFolder', args = { root = 'pets', size = 4 } }",
               "validation_dataset=false",
               "model={ path = 'vision.MLP', args = { in_features = 48, num_classes = 2 } }"}));
    fs::remove("base.toml");
  }

  static Words lines(const fs::path& file) { return core::split(read(file), '\n'); }
};

TEST_F(PredictionTables, HoldAllFilesWithNamesAndProbabilitiesAsText) {
  fs::copy_file("pets/=SUM(1)/a.png", "@a.png");
  fs::rename("pets", "moved");
  const Outcome outcome =
      trainer({"-P", "run", "--predict", "@a.png", "moved/=SUM(1)", "-o", "out"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Words rows = lines("out/predictions.csv");
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0], R"csv(file,index,class,probability,p(=SUM(1)),"p(say ""a, b"")")csv");
  EXPECT_THAT(rows[2], ::testing::StartsWith("moved/=SUM(1)/a.png,0,"));

  const std::vector<double> scores = read_lines("out/@a.jsonl").at(0)["output"];
  const double first = 1 / (1 + std::exp(scores[1] - scores[0]));
  EXPECT_THAT(rows[1], ::testing::StartsWith(first > 0.5 ? "'@a.png,0,'=SUM(1),"
                                                         : R"('@a.png,0,"say ""a, b""",)"));
  const Words cells = core::split(rows[1], ',');
  EXPECT_NEAR(std::stod(cells.end()[-3]), std::max(first, 1 - first), 1e-6);
  EXPECT_NEAR(std::stod(cells.end()[-2]), first, 1e-6);
  EXPECT_TRUE(fs::exists("out/moved/=SUM(1)/a.jsonl"));
}

TEST_F(PredictionTables, LeaveOutABadFileAndKeepAnEarlierTable) {
  write("more/bad.png", "no image");
  fs::copy_file("pets/=SUM(1)/a.png", "more/good.png");
  EXPECT_EQ(trainer({"-P", "run/checkpoints/latest", "--predict", "pets", "-o", "out"}).status, 0);
  const std::string before = read("out/predictions.csv");
  EXPECT_EQ(trainer({"-P", "run", "--predict", "more", "-o", "out"}).status, 1);
  EXPECT_EQ(read("out/predictions.csv"), before);
  EXPECT_THAT(lines("out/predictions-2.csv"), ElementsAre(has("file,"), has("more/good.png")));
}

using Predictions = EndToEnd;

TEST_F(Predictions, OfARegressionHaveNoTable) {
  train("regression", set({"loss_function.path=std.mse_loss", "train_dataset.args.target=real",
                           "validation_dataset=false"}));
  train("classifier");
  const std::string header = R"({"input":{"dtype":"F32","shape":[1,4],"data_offsets":[0,16]}})";
  write("input.safetensors",
        static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string(16, '\0'));
  for (const std::string run : {"regression", "classifier"}) {
    EXPECT_EQ(trainer({"-P", run, "--predict", "input.safetensors", "-o", run + " out"}).status, 0);
    EXPECT_EQ(fs::exists(run + " out/predictions.csv"), run == "classifier");
  }
  EXPECT_THAT(trainer({"-P", "classifier", "-V"}).out, has("validation: loss"));
  EXPECT_THAT(
      trainer({"-P", "input.safetensors", "--predict", "input.safetensors", "-o", "out"}).err,
      has("is not part of a run", "-C"));
}

}  // namespace
}  // namespace trainer::test

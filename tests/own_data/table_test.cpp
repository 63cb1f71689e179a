// What a table's scaling and categories do after training: predictions, exports and resumes.

#include <torch/csrc/jit/serialization/import.h>

#include "core/base/text.h"
#include "tests/own_data/fixture.h"

namespace trainer::test {
namespace {

/// The label is "big" exactly where size, plus 1000 in Oslo, is above 51,500.
class Tables : public OwnFiles {
 protected:
  Tables() {
    write("base.toml", R"([train_dataset]
path = "data.Table"
args = { file = "train.csv", target = "label", ignore = ["price", "odd"] }

[model]
path = "std.MLP"
args.hidden = [16]

[loss_function]
path = "std.cross_entropy"

[optimizer]
lr = 0.03

[trainer.train]
epochs = 20
)");
    write("train.csv", rows(0));
    write("new.csv", "ID,City,size,class\n=1+1,Oslo,50900,a\n\"x,y\",Bern,50900,b\n3,Rome,,c\n");
  }

  static std::string rows(int shift) {
    std::string text = "size,city,label,price,odd\n";
    for (int row = 0; row < 200; ++row) {
      const int price = 50'000 + (10 * row) + (1000 * (row % 2));
      text += c10::str(50'000 + shift + (10 * row), row % 2 == 0 ? ",Bern," : ",Oslo,",
                       price > 51'500 ? "big," : "=small,", (price - 51'000) / 1000.0, ",", row % 2,
                       "\n");
    }
    return text;
  }

  /// The lines of the table of results.
  static Words predicted(const Words& flags, const std::string& file = "new.csv") {
    fs::remove_all("out");
    const Outcome outcome = trainer(flags + Words{"--predict", file, "-o", "out"});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return core::split(read("out/predictions.csv"), '\n');
  }

  static double last_cell(const std::string& line) {
    return std::stod(line.substr(line.rfind(',') + 1));
  }
};

TEST_F(Tables, PredictAndExportWithTheTrainingSetsScalingAfterItIsGone) {
  train("run");
  const Outcome exported = trainer({"--export", "run", "-o", "model.torchscript"});
  ASSERT_EQ(exported.status, 0) << exported;
  ASSERT_EQ(trainer({"--export", "run", "-o", "weights.pt"}).status, 0);
  fs::remove("train.csv");
  const Words lines = predicted({"-P", "run"});
  EXPECT_THAT(lines, ElementsAre("file,index,ID,input(class),class,probability,p(=small),p(big)",
                                 has("new.csv,0,'=1+1,a,big,"), has("new.csv,1,\"x,y\",b,'=small,"),
                                 has("new.csv,2,3,c,")));
  EXPECT_EQ(predicted({"-C", "base.toml", "-P", "weights.pt"}), lines);

  // Bern is category 0, and Oslo 1.
  const at::Tensor raw = at::tensor({50900.F, 1.F, 50900.F, 0.F, NAN, -1.F}).view({3, 2});
  torch::jit::ExtraFilesMap extra = {{"preprocessing", ""}};
  const at::Tensor shares = torch::jit::load("model.torchscript", std::nullopt, extra)
                                .forward({raw})
                                .toTensor()
                                .softmax(1);
  EXPECT_EQ(Json::parse(extra["preprocessing"])["features"][1]["categories"],
            Json::array({"Bern", "Oslo"}));
  write("raw.npy", npy(raw));
  const Words from_array = predicted({"-P", "run"}, "raw.npy");
  for (std::size_t row = 1; const at::Tensor& sample : shares.unbind()) {
    EXPECT_NEAR(sample[1].item<double>(), last_cell(lines.at(row)), 1e-5);
    EXPECT_NEAR(sample[1].item<double>(), last_cell(from_array.at(row++)), 1e-5);
  }
}

TEST_F(Tables, PredictQuantitiesOneLogitAndSeveralLabels) {
  const Words features = {"train_dataset.args={ ignore = [], features = ['size', 'city'] }"};
  train("real", set(features +
                    Words{"train_dataset.args.target=price", "loss_function.path=std.mse_loss"}));
  Words lines = predicted({"-P", "real"});
  EXPECT_EQ(lines.at(0), "file,index,ID,class,predicted(price)");
  EXPECT_NEAR(last_cell(lines.at(1)), 0.9, 0.1);

  const Words binary = features + Words{"loss_function.path=std.binary_cross_entropy"};
  train("logit", set(binary + Words{"model.args.out_features=1"}));
  lines = predicted({"-P", "logit"});
  EXPECT_THAT(lines.at(1), has(",big,"));
  EXPECT_LT(last_cell(lines.at(2)), 0.1);

  train("labels", set(binary + Words{"train_dataset.args.target=['label', 'odd']"}));
  lines = predicted({"-P", "labels"});
  EXPECT_EQ(lines.at(0), "file,index,ID,class,p(label),p(odd)");
  EXPECT_GT(last_cell(lines.at(1)), 0.9);
}

TEST_F(Tables, AResumeKeepsTheScalingAndRefusesOtherColumns) {
  const Words dump = set({"callbacks.dump.path=probe.Dump"});
  train("run", dump + set({"trainer.train.epochs=1"}));
  write("train.csv", rows(5000));
  EXPECT_THAT(train("run", dump + Words{"-R"}).err, has("other data"));
  EXPECT_GT(weights("run/train.pt").at("input").select(1, 0).mean().item<double>(), 8);
  EXPECT_THAT(failure(2, "run", Words{"-R"} + set({"train_dataset.args.target=odd"})),
              has("args.target is \"odd\", and the model is trained with \"label\""));
  EXPECT_THAT(train("again", {"-P", "run"}).err, has("other scaling or categories"));
}

TEST_F(Tables, WeightsWithoutAScalingAreNeverGivenScaledNumbers) {
  write("x.npy", npy(at::rand({8, 1})));
  write("y.npy", npy(at::arange(8) % 2));
  train("run", set({"train_dataset={ inherit = false, path = 'data.Arrays', args.arrays = [{ name "
                    "= 'input', "
                    "file = 'x.npy' }, { name = 'target', file = 'y.npy' }] }"}));
  const Words flags =
      Words{"-C", "base.toml", "-P", "run"} + set({"train_dataset.args.features=size"});
  write("sizes.csv", "size\n0.5\n");
  EXPECT_THAT(trainer(flags + Words{"--predict", "sizes.csv", "-o", "out"}).err,
              has("set scale = \"none\""));
  write("one.npy", npy(at::full({1, 1}, 0.5)));
  EXPECT_EQ(last_cell(predicted(flags + set({"train_dataset.args.scale=none"}), "sizes.csv").at(1)),
            last_cell(predicted({"-P", "run"}, "one.npy").at(1)));
}

TEST_F(Tables, TargetsThatDoNotFitTheLossAreRefused) {
  EXPECT_THAT(failure(2, "run",
                      set({"train_dataset.args.target=odd", "train_dataset.args.ignore=[]",
                           "loss_function.path=std.mse_loss"})),
              has("target_type = \"real\""));
  write("train.csv", "a,label,price,odd\n1,1,0,0\n2,2,0,0\n");
  EXPECT_THAT(
      failure(2, "run",
              set({"loss_function.path=std.binary_cross_entropy", "model.args.out_features=1"})),
      has("a target is 2", "0 or 1", "no row has class 0"));
  write("train.csv", "a,label,price,odd\n1,1,0,1\n2,0.5,0,1\n");
  EXPECT_THAT(failure(2, "run", {}), has("one output, whose cross-entropy is always 0"));
  write("train.csv", "a,label,price,odd\n1,1,0,1\n2,0,0,1\n");
  const std::string labels =
      "{ path = 'data.Table', args = { file = 'train.csv', target = ['label', 'odd'], ignore = [] "
      "} }";
  EXPECT_THAT(
      failure(2, "run",
              set({"train_dataset=" + labels, "validation_dataset=" + labels,
                   "metrics.a.path=std.Accuracy", "loss_function.path=std.binary_cross_entropy"})),
      has("several labels"));
}

TEST_F(Tables, ValuesFarFromZeroKeepTheirDigitsInAnExport) {
  write("train.csv", rows(1'700'000'000));
  write("new.csv", "size,city\n1700050577,Oslo\n");
  train("run");
  ASSERT_EQ(trainer({"--export", "run", "-o", "model.torchscript"}).status, 0);
  const at::Tensor raw = at::tensor({1700050577.0, 1.0}, at::kDouble).unsqueeze(0);
  EXPECT_NEAR(torch::jit::load("model.torchscript")
                  .forward({raw})
                  .toTensor()
                  .softmax(1)[0][1]
                  .item<double>(),
              last_cell(predicted({"-P", "run"}).at(1)), 1e-5);
}

TEST_F(Tables, ClassesMayComeAsAColumnOrOneHot) {
  at::manual_seed(0);
  const at::Tensor classes = at::arange(8) % 3;
  write("x.npy", npy(at::rand({8, 2})));
  const std::string arrays =
      "{ inherit = false, path = 'data.Arrays', args.arrays = [{ name = 'input', file = 'x.npy' }, "
      "{ name = 'target', file = 'y.npy' }] }";
  for (int number = 0;
       const at::Tensor& target : {classes, classes.unsqueeze(1), at::one_hot(classes)}) {
    write("y.npy", npy(target));
    const std::string run = std::to_string(number++);
    train(run, set({"train_dataset=" + arrays, "validation_dataset=" + arrays,
                    "metrics.a.path=std.Accuracy"}));
    EXPECT_LT(largest_difference(weights(run), weights("0")), 1e-4);
    EXPECT_EQ(summary(run)["scores"]["a"], summary("0")["scores"]["a"]);
  }
}

}  // namespace
}  // namespace trainer::test

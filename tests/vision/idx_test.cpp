#include <zlib.h>

#include <numeric>

#include "core/config/expand_path.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

std::string idx(const std::vector<std::uint32_t>& shape, const std::string& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) {
      bytes += static_cast<char>(size >> shift);
    }
  }
  return bytes + values;
}

std::string gzipped(const std::string& bytes) {
  gzFile file = gzopen("scratch.gz", "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return read("scratch.gz");
}

std::string counting(std::size_t size) {
  std::string values(size, 0);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

class Idx : public EndToEnd {
 protected:
  /// Trains on "images" and "labels". The model sees 3 x 4 images with 2 channels.
  static Words flags(const Words& keys = {}) {
    return set(Words{"validation_dataset=false",
                     "model={ path = 'vision.MLP', args.in_features = 24 }",
                     "train_dataset={ path = 'vision.Idx', args = { images = 'images', labels = "
                     "'labels' } }"} +
               keys);
  }

  Idx() {
    write("images", gzipped(idx({2, 3, 4, 2}, counting(48))));
    write("labels", idx({2}, {3, 7}));
  }

  /// What the dataset gave in `epochs` epochs, as [N, C, H, W].
  static at::Tensor inputs(const Words& keys, int epochs = 1) {
    train("run",
          flags(keys + Words{"model={ inherit = false, path = 'probe.Echo' }",
                             "train_dataset.dataloader.shuffle=false",
                             c10::str("trainer.train={ save_checkpoint_interval = false, epochs = ",
                                      epochs, " }")}));
    const std::string bytes = read("run/inputs.f32");
    return core::tensor_from_bytes(bytes, at::kFloat).view({-1, 2, 3, 4});
  }

  static at::Tensor original() {
    return (at::arange(48) + 1).view({2, 3, 4, 2}).permute({0, 3, 1, 2}) / 255;
  }
};

TEST_F(Idx, NormalisesEachChannel) {
  const at::Tensor mean = at::tensor({0.5F, 0.1F}).view({2, 1, 1});
  EXPECT_TRUE(inputs({"train_dataset.args={ mean = [0.5, 0.1], std = 0.25 }"})
                  .allclose((original() - mean) / 0.25, 0, 1e-6));
}

TEST_F(Idx, CropsAndFlipsInEveryWayAndNoOther) {
  const at::Tensor seen =
      inputs({"train_dataset.args={ crop_padding = 1, flip = true, limit = 1 }"}, 300);
  const at::Tensor padded = at::constant_pad_nd(original()[0], {1, 1, 1, 1});
  std::int64_t explained = 0;
  for (int way = 0; way < 18; ++way) {
    const at::Tensor crop = padded.narrow(1, way % 3, 3).narrow(2, way / 3 % 3, 4);
    const auto count = at::isclose(seen, way < 9 ? crop : crop.flip(2))
                           .flatten(1)
                           .all(1)
                           .sum()
                           .item<std::int64_t>();
    EXPECT_GT(count, 0) << way;
    explained += count;
  }
  EXPECT_EQ(explained, 300);
}

TEST_F(Idx, BadFilesAreNamedBeforeTraining) {
  const std::string good = idx({2, 3, 4, 2}, counting(48));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not an IDX file"},
      {"<html>", "not an IDX file"},
      {good.substr(0, 30), "truncated"},
      {good + "x", "more data than"},
      {gzipped(good).substr(0, gzipped(good).size() - 4), "damaged gzip"},
      {idx({2}, "ab"), "holds no images"},
      {idx({4'000'000'000, 4'000'000'000, 28}, ""), "past the limit"},
      {idx({10'000'000, 28, 28}, ""), "truncated"}};
  for (const auto& [bytes, reason] : cases) {
    write("images", bytes);
    EXPECT_THAT(failure(2, "run", flags()), has("[train_dataset] vision.Idx", "/images ", reason));
    EXPECT_LT(training_peak_mb("run", flags(), 2), 1000);
  }
  write("images", idx({3, 3, 4, 2}, counting(72)));
  EXPECT_THAT(failure(2, "run", flags()), has("/labels has the shape [2]", "3 images"));
  fs::remove("images");
  EXPECT_THAT(failure(2, "run", flags()), has("/images, which does not exist", "tools/get-data"));
}

TEST_F(Idx, PredictsOverAFolderKeepingStemsAndNamingBadFiles) {
  train("run", flags());
  write("in/first.idx.gz", read("images"));
  write("in/deeper/второй файл.idx", idx({1, 3, 4, 2}, counting(24)));
  write("in/labels.idx", read("labels"));
  write("in/notes.txt", "not images");
  fs::remove("images");
  const Words predict = flags() + Words{"-P", "run", "--predict", "in"};
  EXPECT_THAT(train("out", predict).out, has("2 files", "passed over 2"));
  const std::vector<Json> first = read_lines("out/first.jsonl");
  ASSERT_EQ(first.size(), 2);
  const auto output = first[0]["output"].get<std::vector<double>>();
  EXPECT_EQ(first[0]["argmax"], std::ranges::max_element(output) - output.begin());
  EXPECT_THAT(read_lines("out/deeper/второй файл.jsonl").at(0)["output"].get<std::vector<double>>(),
              ::testing::Pointwise(::testing::DoubleNear(1e-6), output));

  EXPECT_THAT(attempt("out", predict).err, has("first.jsonl already exists"));
  write("in/bad.idx", idx({1, 3, 4, 2}, "short"));
  EXPECT_THAT(failure(1, "again", predict), has("in/bad.idx", "truncated"));
  EXPECT_EQ(read("again/first.jsonl"), read("out/first.jsonl"));
  EXPECT_FALSE(fs::exists("again/bad.jsonl"));
}

class FashionMnist : public EndToEnd {
 protected:
  void SetUp() override {
    if (!fs::exists(core::expand_path("${TRAINER_DATA:-~/.cache/trainer}/fashion-mnist"))) {
      GTEST_SKIP() << "the data is absent; run tools/get-data fashion-mnist";
    }
  }

  /// Returns the last validation line.
  static Json recipe(const std::string& name, const std::string& folder, const Words& flags) {
    const Outcome outcome = trainer(
        Words{"-C", source_folder() / "configs/train" / (name + ".toml"), "-o", folder} + flags);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return metrics(folder, "validation").at(0);
  }
};

TEST_F(FashionMnist, OneEpochOfTheMlpReaches80PercentOnAnyNumberOfRanks) {
  for (const std::string world_size : {"1", "2", "3"}) {
    const Json line = recipe("fashion_mnist_mlp", world_size,
                             {"-W", world_size, "--set", "trainer.train.epochs=1"});
    EXPECT_EQ(line["samples"], 10'000);
    EXPECT_GT(line["accuracy"], 0.80);
  }
}

TEST_F(FashionMnist, OneTwoAndThreeRanksGiveTheSameMlp) {
  for (const std::string world_size : {"1", "2", "3"}) {
    const Json line = recipe("fashion_mnist_mlp", world_size,
                             {"-W", world_size, "--set", "trainer.train.max_steps=20"});
    EXPECT_NEAR(line["loss"], metrics("1", "validation").at(0)["loss"], 1e-5);
    EXPECT_LT(largest_difference(weights("1"), weights(world_size)), 1e-4);
  }
}

TEST_F(FashionMnist, TheCnnRecipesLearnOnTwoRanks) {
  for (const std::string name : {"fashion_mnist", "fashion_mnist_long"}) {
    const Words keys = set({"trainer.train.max_steps=80", "validation_dataset.args.limit=1000"});
    EXPECT_GT(recipe(name, name, keys + Words{"-W", "2"})["accuracy"], 0.75);
  }
}

}  // namespace
}  // namespace trainer::test

// Samplers, splits, shards and mixing: which samples come, and in which order.

#include <csignal>

#include "tests/own_data/fixture.h"

namespace trainer::test {
namespace {

using Indices = std::vector<int64_t>;

constexpr const char* kTable =
    "{ path = 'data.Table', args = { file = 't.csv', target = 'y', features = ['id'], "
    "extra = ['weight'], scale = 'none' } }";
constexpr const char* kArrays =
    "{ path = 'data.Arrays', args.arrays = [{ name = 'input', file = 'x.npy' }, "
    "{ name = 'target', file = 'y.npy' }] }";
constexpr const char* kTarFiles =
    "{ path = 'data.Shards', args = { files = 'shards', mixed_shards = 2, shuffle_window = 3, "
    "cache_dir = 'cache' } }";

int64_t class_of(int64_t id) { return id < 48 ? 0 : 1 + (id / 57); }

std::string wrapped(const std::string& path, const std::string& dataset, const std::string& args) {
  return c10::str("{ path = '", path, "', args = { dataset = ", dataset, ", ", args, " } }");
}

std::string joined(const std::string& first, const std::string& second) {
  return c10::str("{ path = 'data.Concat', args.datasets = [", first, ", ", second, "] }");
}

std::string table_in(const std::string& file, const std::string& more = "") {
  return c10::str("{ path = 'data.Table', args = { file = '", file, "', target = 'y'", more,
                  " } }");
}

/// 60 samples whose input is their index, of which 48, 9 and 3 are in the three classes.
class Order : public OwnFiles {
 protected:
  Order() {
    std::string table = "id,y,weight\n";
    Indices classes;
    for (int64_t id = 0; id < 60; ++id) {
      table += c10::str(id, ",", classes.emplace_back(class_of(id)), ",", id % 3, "\n");
      const std::string name = fmt::format("parts/{}/{:02}", id / 10, id);
      write(name + ".npy", npy(at::full({1}, id, at::kFloat)));
      write(name + ".cls", std::to_string(class_of(id)));
    }
    write("t.csv", table);
    write("x.npy", npy(at::arange(60, at::kFloat).unsqueeze(1)));
    write("y.npy", npy(at::tensor(classes)));
    pack();
  }

  static void pack() {
    EXPECT_EQ(script("mkdir -p shards; for n in 0 1 2 3 4 5; do tar --sort=name -cf shards/$n.tar "
                     "parts/$n; done")
                  .status,
              0);
  }

  static Indices order_of(const Words& keys) {
    fs::remove_all("run");
    train("run", set(keys));
    return seen("run");
  }

  /// The inputs of the training set, and of the validation set.
  static std::pair<TensorMap, TensorMap> sides(const std::string& dataset) {
    order_of({"train_dataset=" + dataset, "validation_dataset=" + dataset,
              "callbacks.dump.path=probe.Dump"});
    return {weights("run/train.pt"), weights("run/validation.pt")};
  }
};

class OrderOf : public Order,
                public ::testing::WithParamInterface<std::pair<const char*, Words>> {};

TEST_P(OrderOf, ResumesBitForBitAndGoesOnAtAnotherWorldSize) {
  const Words flags = set(GetParam().second + Words{"trainer.train.epochs=2"});
  train("whole", flags);
  const Indices order = seen("whole");
  const auto half = order.begin() + (std::ssize(order) / 2);
  EXPECT_FALSE(std::equal(order.begin(), half, half));

  failure(128 + SIGTERM, "broken", flags + fault("action = 'sigterm', step = 2"));
  Indices resumed = seen("broken");
  fs::copy("broken", "wider", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  train("broken", flags + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);

  train("wider", flags + Words{"-R", "-W", "2"} +
                     set({"train_dataset.dataloader={ global_batch_size = 4, num_workers = 3 }"}));
  std::ranges::copy(seen("wider", 2), std::back_inserter(resumed));
  EXPECT_EQ(resumed, order);
}

std::vector<std::pair<const char*, Words>> every_order() {
  const auto training = [](const std::string& dataset) { return "train_dataset=" + dataset; };
  const auto sampler = [](const std::string& table) { return "train_dataset.sampler=" + table; };
  return {{"Table", {training(kTable)}},
          {"Arrays", {training(kArrays)}},
          {"Shards", {training(kTarFiles)}},
          {"Split", {training(wrapped("data.Split", kTarFiles, "stratify = true"))}},
          {"Concat", {training(joined(kTarFiles, kArrays))}},
          {"Balanced", {training(kTarFiles), sampler("{ path = 'std.Balanced' }")}},
          {"Mixup",
           {training(wrapped("std.Mixup", kArrays, "probability = 0")),
            sampler("{ path = 'std.Balanced' }")}},
          {"Weighted", {training(kTable), sampler("{ path = 'std.Weighted', args.samples = 44 }")}},
          {"ByLength",
           {training(kTable),
            sampler("{ path = 'std.ByLength', args = { by = 'weight', pool = 16 } }")}}};
}

INSTANTIATE_TEST_SUITE_P(Each, OrderOf, ::testing::ValuesIn(every_order()),
                         [](const auto& entry) { return entry.param.first; });

TEST_F(Order, BalancedGivesEachClassItsShareAndRepeatsEvenly) {
  std::map<int64_t, int> times;
  for (const int64_t id :
       order_of({c10::str("train_dataset=", kArrays),
                 "train_dataset.sampler={ path = 'std.Balanced', args.samples = 54 }"})) {
    ++times[id];
  }
  EXPECT_EQ(times.size(), 18 + 9 + 3);
  for (const auto& [id, count] : times) {
    EXPECT_EQ(count, (std::array{1, 2, 6}.begin()[class_of(id)])) << id;
  }
}

TEST_F(Order, WeightedDrawsInProportionAndNeverASampleWithoutWeight) {
  const Words table = {c10::str("train_dataset=", kTable),
                       "train_dataset.dataloader.global_batch_size=3000",
                       "train_dataset.sampler.path=std.Weighted"};
  const Indices drawn = order_of(table + Words{"train_dataset.sampler.args.samples=9000"});
  const auto with_weight = [](const Indices& ids, int weight) {
    return std::ranges::count(ids, weight, [](int64_t id) { return id % 3; });
  };
  EXPECT_EQ(with_weight(drawn, 0), 0);
  EXPECT_NEAR(with_weight(drawn, 2), 6000, 180);  // four standard deviations

  const Indices once =
      order_of(table + Words{"train_dataset.sampler.args={ samples = 40, replacement = false }"});
  EXPECT_EQ(std::set(once.begin(), once.end()).size(), 40);
  EXPECT_EQ(with_weight(once, 0), 0);
  EXPECT_THAT(order_of(table + Words{"train_dataset.sampler.args.class_weights=[0, 0, 1]"}),
              ::testing::Each(::testing::Ge(57)));
  EXPECT_THAT(failure(2, "few", set(table + Words{"train_dataset.sampler.args.replacement=false"})),
              has("only 40 have a weight"));
}

TEST_F(Order, ByLengthPutsSimilarLengthsSideBySide) {
  for (int64_t id = 0; id < 60; ++id) {
    write(fmt::format("parts/{}/{:02}.npy", id / 10, id), npy(at::full({1 + id}, id, at::kFloat)));
  }
  pack();
  const Indices order =
      order_of({c10::str("train_dataset=", kTarFiles),
                "train_dataset.args.fields=[{ name = 'input', extension = 'npy', pad_dim = 0 }]",
                "train_dataset.sampler={ path = 'std.ByLength', args.pool = 30 }"});
  EXPECT_EQ(std::set(order.begin(), order.end()).size(), 60);
  EXPECT_TRUE(std::is_sorted(order.begin(), order.begin() + 30, std::greater()));
  EXPECT_TRUE(std::is_sorted(order.begin() + 30, order.end()));
}

TEST_F(Order, ASampleThatComesTwiceIsAugmentedAnewAndAWildIndexIsRefused) {
  const Words points = {
      "train_dataset={ path = 'probe.Points', args = { size = 2, target = 'binary' } }"};
  train("run",
        set(points + Words{"train_dataset.sampler={ path = 'std.Balanced', args.samples = 6 }"}) +
            tap("std.model_loss"));
  EXPECT_EQ(std::get<0>(at::_unique(tapped("run").at("random"))).numel(), 6);
  EXPECT_THAT(
      attempt("wild", set(points + Words{"train_dataset.sampler.path=probe.WildSampler"})).err,
      has("[train_dataset.sampler] probe.WildSampler", "the index 1000000"));
  EXPECT_THAT(failure(2, "run", Words{"-R"} + set(points) + tap("std.model_loss")),
              has("train_dataset.sampler was"));
}

TEST_F(Order, ShardsAreReadAFewAtATimeAndMostlyInSequence) {
  const Indices order = order_of({c10::str("train_dataset=", kTarFiles)});
  ASSERT_EQ(std::set(order.begin(), order.end()).size(), 60);
  std::map<int64_t, int64_t> read_of;
  for (const int64_t id : order) {
    EXPECT_EQ(id % 10 / 3, read_of[id / 10]++ / 3) << id;
    EXPECT_LE(std::ranges::count_if(read_of, [](const auto& shard) { return shard.second < 10; }),
              2);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("cache"), {}), 6);
  for (const auto& entry : fs::directory_iterator("cache")) {
    fs::resize_file(entry, entry.file_size() - 1);
  }
  EXPECT_EQ(order_of({c10::str("train_dataset=", kTarFiles)}), order);
}

TEST_F(Order, ABadSampleOfAShardIsNamedAndCounted) {
  write("parts/3/31.npy", "damaged");
  pack();
  const Words flags = set({c10::str("train_dataset=", kTarFiles)});
  EXPECT_THAT(train("run", flags).err, has("3.tar, sample \"parts/3/31\"", "skipped"));
  EXPECT_EQ(summary("run")["skipped_samples"], 1);
  EXPECT_THAT(failure(1, "stops", flags + set({"train_dataset.args.on_bad_sample=stop"})),
              has("parts/3/31"));
}

TEST_F(Order, FoldsAreDisjointCompleteAndStratified) {
  std::vector<at::Tensor> held_out;
  for (const int fold : {0, 1, 2}) {
    const auto [training, validation] =
        sides(wrapped("data.Split", fold == 1 ? kArrays : kTable,
                      c10::str("stratify = true, folds = 3, fold = ", fold)));
    EXPECT_TRUE(validation.at("target").bincount().equal(at::tensor(Indices{16, 3, 1})));
    EXPECT_TRUE(
        std::get<0>(at::cat({training.at("input"), validation.at("input")}).flatten().sort())
            .equal(at::arange(60, at::kFloat)));
    held_out.push_back(validation.at("input"));
  }
  EXPECT_EQ(std::get<0>(at::_unique(at::cat(held_out))).numel(), 60);
}

TEST_F(Order, ASplitScalesByItsTrainingSideAlone) {
  const auto [training, validation] = sides(
      wrapped("data.Split", "{ path = 'data.Table', args = { file = 't.csv', target = 'y' } }",
              "share = 0.25"));
  EXPECT_EQ(validation.at("input").size(0), 15);
  EXPECT_LT(training.at("input").mean(0).abs().max().item<double>(), 1e-6);
  EXPECT_LT((training.at("input").var(0, false) - 1).abs().max().item<double>(), 1e-6);
}

TEST_F(Order, ASampleOnBothSidesIsRefused) {
  const std::string held_out = "validation_dataset=" + wrapped("data.Split", kArrays, "seed = 1");
  const std::string other = wrapped("data.Split", kArrays, "seed = 2");
  for (const std::string& training :
       {other, std::string(kArrays), wrapped("std.Mixup", other, "mixup_alpha = 1")}) {
    EXPECT_THAT(failure(2, "run", set({"train_dataset=" + training, held_out})),
                has("of its 12 samples are also trained on"));
  }
}

TEST_F(Order, ASampleOnBothSidesIsRefusedThoughOnlyOneHasAWeight) {
  const std::string plain =
      "{ path = 'data.Table', args = { file = 't.csv', target = 'y', features = ['id'] } }";
  EXPECT_THAT(failure(2, "run",
                      set({"train_dataset=" + wrapped("data.Split", kTable, "stratify = true"),
                           "validation_dataset=" + wrapped("data.Split", plain, "seed = 0")})),
              has("also trained on"));
}

TEST_F(Order, MixupInsideASplitIsRefused) {
  const std::string mixed = wrapped("std.Mixup", kArrays, "mixup_alpha = 1");
  for (const std::string& inner : {mixed, joined(kArrays, mixed)}) {
    EXPECT_THAT(
        failure(2, "run", set({"train_dataset=" + wrapped("data.Split", inner, "seed = 1")})),
        has("around the data.Split"));
  }
}

TEST_F(Order, AHeldOutSampleNeverStandsInForABadOne) {
  const Words keys = {
      "train_dataset=" + wrapped("data.Split", kTarFiles, "share = 0.75"),
      "train_dataset.args.dataset.args.fields=[{ name = 'input', extension = 'npy' }, "
      "{ name = 'target', extension = 'npy' }]",
      "trainer.train.epochs=5"};
  const Indices clean = order_of(keys);
  std::set<int64_t> readable(clean.begin(), clean.end());
  ASSERT_EQ(readable.size(), 15);
  for (const int64_t id : std::span(clean).first(4)) {
    write(fmt::format("parts/{}/{:02}.npy", id / 10, id), "damaged");
    readable.erase(id);
  }
  pack();
  const Indices order = order_of(keys);
  EXPECT_EQ(std::set(order.begin(), order.end()), readable);
  EXPECT_EQ(summary("run")["skipped_samples"], 4 * 5);
}

TEST_F(Order, ConcatGivesTheBatchesOfOneWholeTable) {
  ASSERT_EQ(script("head -n 26 t.csv > a.csv; sed 2,26d t.csv > b.csv").status, 0);
  const auto batches_of = [](const std::string& dataset) {
    fs::remove_all("run");
    train("run", set({"train_dataset=" + dataset, "trainer.train.max_steps=1",
                      "train_dataset.dataloader.global_batch_size=40"}) +
                     tap("std.model_loss"));
    return tapped("run");
  };
  const TensorMap whole = batches_of(table_in("t.csv"));
  const TensorMap halves = batches_of(joined(table_in("a.csv"), table_in("b.csv")));
  EXPECT_TRUE(halves.at("input").allclose(whole.at("input"), 0, 1e-6));
  EXPECT_TRUE(halves.at("target").equal(whole.at("target")));
}

TEST_F(Order, ConcatSaysWhatItCannotTakeFromALaterTable) {
  const auto after = [](const std::string& first, const std::string& second) {
    return set({"train_dataset=" + joined(table_in("t.csv", first), table_in("t.csv", second))});
  };
  EXPECT_THAT(train("wider", after(", ignore = ['weight']", "")).err,
              has("does not get these columns: \"weight\""));
  EXPECT_THAT(failure(2, "run", after("", ", categorical = ['weight']")),
              has("args.categorical has \"weight\""));
}

TEST_F(Order, ConcatRefusesSamplesThatAreNotAlike) {
  EXPECT_THAT(
      failure(2, "run", set({"train_dataset=" + joined(kArrays, "{ path = 'probe.Points' }")})),
      has("datasets[0] has input Float[1]", "datasets[1]"));
}

TEST_F(Order, MixupAndCutmixGiveTargetsInTheInputsProportions) {
  // Each image is filled with its class.
  const at::Tensor classes = at::arange(4000) % 2;
  write("x.npy", npy(classes.to(at::kFloat).view({-1, 1, 1, 1}).expand({-1, 1, 8, 8})));
  write("y.npy", npy(classes));
  for (const bool cuts : {false, true}) {
    order_of({"train_dataset=" +
                  wrapped("std.Mixup", kArrays,
                          cuts ? "mixup_alpha = 0, cutmix_alpha = 1" : "mixup_alpha = 0.4"),
              "callbacks.dump.path=probe.Dump", "trainer.train.max_steps=1"});
    const TensorMap mixed = weights("run/train.pt");
    const at::Tensor share = mixed.at("target").select(1, 1);
    EXPECT_TRUE(mixed.at("input").mean({1, 2, 3}).allclose(share, 0, 1e-6));
    EXPECT_TRUE(mixed.at("target").sum(1).allclose(at::ones({4000})));
    EXPECT_EQ(mixed.at("input").equal(mixed.at("input").round()), cuts);
    // Half of the partners have the other class, and for Beta(a, a), E[x (1 - x)] = a / (4a + 2).
    const auto spread = (share * (1 - share)).mean().item<double>();
    EXPECT_TRUE(cuts ? spread > 0.05 : std::abs(spread - (0.4 / 3.6 / 2)) < 0.005) << spread;
  }
}

}  // namespace
}  // namespace trainer::test

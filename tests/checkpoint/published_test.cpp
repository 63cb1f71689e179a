// Weights in the forms in which they are published.

#include "core/base/json.h"
#include "core/checkpoint/safetensors.h"
#include "tests/support/sandbox.h"
#include "tools/common/weights/weight_matching.h"
#include "tools/common/weights/weights.h"
#include "tools/trainer/check/differing_names.h"

namespace trainer::test {
namespace {

using core::TensorMap;

class Published : public Sandbox {
 protected:
  static void save(const fs::path& file, const TensorMap& tensors) {
    std::string bytes;
    core::write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
    write(file, bytes);
  }

  static TensorMap prefixed(const std::string& prefix, const TensorMap& tensors) {
    TensorMap renamed;
    for (const auto& [name, tensor] : tensors) {
      renamed[prefix + name] = tensor;
    }
    return renamed;
  }

  cli::WeightMatch match(const TensorMap& tensors, const cli::MatchOptions& options = {}) const {
    return cli::match_weights(model_, {{.path = "", .tensors = tensors}}, options);
  }

  const NamedTensors model_ = {{"wte.weight", at::zeros({5, 2}).requires_grad_()},
                               {"fc.bias", at::zeros({3}).requires_grad_()}};
  const TensorMap file_ = {{"wte.weight", at::randn({5, 2})}, {"fc.bias", at::randn({3})}};
};

TEST_F(Published, ShardsAreReadThroughTheirIndexOrTheirFolder) {
  const auto index = [](const core::Json& places) {
    write("saved/model.safetensors.index.json", core::Json{{"weight_map", places}}.dump());
    return error_of([] { cli::read_weights("saved"); });
  };
  save("saved/a.safetensors", {*file_.find("wte.weight")});
  save("saved/b.safetensors", {*file_.find("fc.bias")});
  index({{"wte.weight", "a.safetensors"}, {"fc.bias", "b.safetensors"}});
  for (const char* source : {"saved", "saved/", "saved/model.safetensors.index.json"}) {
    EXPECT_THAT(cli::differing_names(cli::read_weights(source).at(0).tensors, file_),
                ElementsAre());
  }
  EXPECT_THAT(index({{"fc.bias", "c.safetensors"}}), has("c.safetensors, which is missing"));
  EXPECT_THAT(index({{"fc.bias", "a.safetensors"}}), has("a.safetensors lacks fc.bias"));
  EXPECT_THAT(index({{"fc.bias", "../saved/b.safetensors"}}),
              has("not a file in the index's folder"));
  EXPECT_THAT(index(core::Json::array()), has("no \"weight_map\""));
}

TEST_F(Published, ATieMayBeOnEitherSideButMustBeReal) {
  TensorMap both = file_;
  both["lm_head.weight"] = file_.at("wte.weight").clone();
  EXPECT_TRUE(match(both).exact());
  both["lm_head.weight"] += 1;
  EXPECT_THAT(match(both).extra, ElementsAre("lm_head.weight"));

  NamedTensors tied = model_;
  tied.emplace_back("lm_head.weight", model_[0].second);
  EXPECT_THAT(cli::match_weights(tied, {{.path = "", .tensors = both}}).problems(),
              has("wte.weight is tied to lm_head.weight", "differs"));
}

TEST_F(Published, PrefixesAndPatternsApplyInsideWrappers) {
  const cli::MatchOptions options{
      .prefix = "transformer.",
      .leaves_out = [](const std::string& name) { return name.starts_with("fc."); }};
  for (const char* prefix :
       {"module.transformer.", "transformer._orig_mod.", "model.module.", ""}) {
    TensorMap tensors = prefixed(prefix, file_);
    tensors[prefix + std::string("fc.weight")] = at::ones({1000, 2});
    const cli::WeightMatch found = match(tensors, options);
    EXPECT_EQ(found.problems(), "") << prefix;
    EXPECT_EQ(found.pairs.size(), 1) << prefix;
    EXPECT_THAT(found.left_out, ElementsAre("fc.bias")) << prefix;
  }
}

TEST_F(Published, AnAverageBesideTheModelIsNamedAndCanBeChosen) {
  const std::vector<core::StateDict> dicts = {
      {.path = "ema", .tensors = prefixed("module.", file_)},
      {.path = "model", .tensors = file_},
      {.path = "", .tensors = prefixed("model.", file_)}};
  const cli::WeightMatch usual = cli::match_weights(model_, dicts);
  EXPECT_EQ(usual.path, "model");
  EXPECT_THAT(usual.rivals, ElementsAre("ema"));
  const cli::WeightMatch chosen = cli::match_weights(model_, dicts, {.prefix = "ema."});
  EXPECT_EQ(chosen.path, "ema");
  EXPECT_THAT(chosen.rivals, ElementsAre());

  TensorMap flat = prefixed("ema.", file_);
  flat.merge(prefixed("model.", file_));
  const cli::WeightMatch strict = match(
      flat, {.prefix = "ema.",
             .leaves_out = [](const std::string& name) { return name.starts_with("model."); }});
  EXPECT_TRUE(strict.exact());
  EXPECT_THAT(strict.left_out, ElementsAre());
}

TEST_F(Published, QuantizedAndTransposedTensorsDoNotFit) {
  EXPECT_THAT(match({{"fc.bias", at::ones({3}, at::kChar)}}).misfits,
              ElementsAre(has("type Char")));
  EXPECT_THAT(match({{"wte.weight", at::ones({2, 5})}}).transposed, ElementsAre("wte.weight"));
}

TEST(ClassChanges, TellARenamedClassFromAMovedOne) {
  const core::ClassChanges renamed({"cat", "dgo"}, {"cat", "dog"});
  EXPECT_FALSE(renamed.has_moved);
  EXPECT_EQ(renamed.text, "class 1 was dgo and is now dog");
  EXPECT_TRUE(core::ClassChanges({"cat", "dog"}, {"dog"}).has_moved);
  EXPECT_EQ(core::ClassChanges({}, {"dog"}).text, "");
  const core::ClassNames latin = {"caf\xE9", "\"quoted\""};
  std::string bytes;
  core::write_safetensors(
      {}, [&](std::string_view piece) { bytes += piece; },
      core::to_metadata({.class_names = latin}));
  const core::ClassNames saved = core::data_info_in(core::safetensors_format(), bytes).class_names;
  EXPECT_EQ(saved.size(), 2);
  EXPECT_EQ(core::ClassChanges(saved, latin).text, "");
}

}  // namespace
}  // namespace trainer::test

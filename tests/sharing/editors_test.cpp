#include "core/base/text.h"
#include "tests/support/end_to_end.h"
#include "tools/trainer/options.h"

namespace trainer::test {
namespace {

class Schema : public WithPython {
 protected:
  static Json problems(const Words& configs) {
    write("schema.json", trainer({"--schema"}).out);
    return python("schema.py", Words{"schema.json"} + configs);
  }
};

TEST_F(Schema, TakesEveryBundledConfigAndAResolvedOne) {
  train("run", gan());
  Words configs = {"base.toml", "run/config.toml"};
  for (const fs::path& folder :
       {source_folder() / "configs", source_folder() / "tests/compat/v1/configs/bundled",
        reference_folder() / "configs/published"}) {
    std::error_code absent;
    for (const auto& entry : fs::recursive_directory_iterator(folder, absent)) {
      if (entry.path().extension() == ".toml") {
        configs.push_back(entry.path());
      }
    }
  }
  const Json found = problems(configs);
  EXPECT_GE(found.size(), 23);  // without the reference folder
  for (const auto& [config, messages] : found.items()) {
    EXPECT_EQ(messages, Json::array()) << config;
  }
}

TEST_F(Schema, RefusesWhatTheTrainerRefuses) {
  Words configs;
  for (const std::string mistake :
       {"modle = {}", "meta.precision = 'fp8'", "trainer.train.epochs = 0",
        "trainer.train.epochs = 1.5", "model.path = 'std.Adam'",
        "model = { path = 'probe.Net', args.hiden_size = 1 }",
        "model = { path = 'probe.Net', args.outputs = ['a'] }", "model.extra = 1",
        "optimizer = { path = 'std.Adam', args.beta1 = 1 }", "requires.std = 1",
        "trainer.train.epochs = true", "scheduler = true", "callbacks.ema = true",
        "scheduler = { path = 'std.Warmup', args = { steps = 1, then.path = 'std.SGD' } }"}) {
    configs.push_back(
        write(c10::str(configs.size(), ".toml"), "inherit = 'base.toml'\n" + mistake));
    EXPECT_EQ(trainer({"-C", configs.back(), "--dry-run"}).status, 2) << mistake;
  }
  const Json found = problems(configs);
  for (const std::string& config : configs) {
    EXPECT_FALSE(found.at(config).empty()) << read(config);
  }
}

TEST_F(Schema, GuidesAnEditor) {
  write("schema.json", trainer({"--schema"}).out);
  const Json said = python(
      "editor.py", {"schema.json", "[model]\n|\n", "[model]\npath = |\n", "[scheduler.args]\n|\n",
                    "[callbacks.mine]\npath = 'std.EMA'\nargs.de|cay = 0.5\n",
                    "[callbacks.mine]\npath = 'std.EMA'\nargs.decai| = 0.5\n"});
  const auto offers = [&](int text) { return said.at(text).at("offers").get<Words>(); };
  EXPECT_THAT(offers(0), ::testing::IsSupersetOf({"path", "args"}));
  EXPECT_THAT(offers(1), ::testing::Contains("\"vision.MLP\""));
  EXPECT_THAT(offers(1), Not(::testing::Contains("\"std.Adam\"")));
  EXPECT_THAT(offers(2), ::testing::IsSupersetOf({"patience", "start_factor"}));
  EXPECT_THAT(said[3]["help"].get<std::string>(), has("std.EMA: "));
  EXPECT_EQ(said[3]["problems"], Json::array());
  EXPECT_THAT(said[4]["problems"].dump(), has("'decai' was unexpected"));
}

using Shell = EndToEnd;

TEST_F(Shell, CompletesFlagsRecipesAndComponents) {
  const auto complete = [](const std::string& previous, const std::string& current) {
    return script(
               R"(set +e; source "$FILE"; _trainer trainer "$CURRENT" "$PREVIOUS"; echo "${COMPREPLY[@]}")",
               {"FILE=" + (build_folder() / "share/bash-completion/completions/trainer").string(),
                "PREVIOUS=" + previous, "CURRENT=" + current})
        .out;
  };
  EXPECT_EQ(complete("trainer", "--li"), "--list-plugins\n");
  EXPECT_EQ(complete("--describe", "probe.Pa"), "probe.Padded\n");
  EXPECT_EQ(complete("--kind", "m"), "model metric\n");
  write("help me.toml", "");
  EXPECT_EQ(complete("-C", "hel"), "hello help me.toml\n");
  EXPECT_EQ(complete("-o", "ru"), "\n");
}

TEST_F(Shell, HelpFitsAScreenAndNamesOnlyRealFlags) {
  const Words lines = core::split(trainer({"--help"}).out, '\n');
  EXPECT_LE(lines.size(), 30);
  for (const std::string& line : lines) {
    EXPECT_LE(line.size(), 80) << line;
  }
  const Words flags =
      core::split(script("trainer --help | grep -oE -- '--[a-z-]+' | sort -u").out, '\n');
  EXPECT_GT(flags.size(), 25);
  for (const std::string& flag : flags) {
    const std::array words = {"trainer", flag.c_str()};
    EXPECT_THAT(error_of([&] { cli::parse_options(2, words.data()); }), Not(has("unexpected")))
        << flag;
  }
}

}  // namespace
}  // namespace trainer::test

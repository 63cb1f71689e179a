#include <fstream>

#include "core/base/text.h"
#include "core/plugin/elf.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

fs::path v1() { return source_folder() / "tests/compat/v1"; }
std::string old_binary_folder() { return build_folder() / "tests/compat/v1"; }

class FirstRelease : public EndToEnd {
 protected:
  static Words config(const std::string& name, const std::string& plugins) {
    const fs::path folder = v1() / (name == "own" ? "configs" : "configs/bundled");
    return {"-C", folder / (name + ".toml"), "--plugin-path", plugins, "-W", "2"};
  }

  /// To rounding, since the processor and LibTorch may be others by now.
  static void expect_as_released(const std::string& name, const std::string& run) {
    const fs::path expected = v1() / "expected" / name;
    const double rounding = name == "half" ? 2e-3 : 1e-4;
    EXPECT_LT(largest_difference(weights(run), weights(expected / "model.safetensors")), rounding);
    const std::vector<Json> then = read_lines(expected / "metrics.jsonl");
    const std::vector<Json> now = read_lines(fs::path(run) / "metrics.jsonl");
    ASSERT_EQ(now.size(), then.size());
    for (std::size_t line = 0; line < then.size(); ++line) {
      // The stored runs were to end at step 6, and logged that.
      const bool was_stored = run == "stored" && then[line]["step"] <= 6;
      for (const auto& [key, value] : then[line].items()) {
        if (value.is_number() && key.find("second") == std::string::npos &&
            (!was_stored || !key.starts_with("witness/"))) {
          EXPECT_NEAR(now[line].at(key).get<double>(), value.get<double>(), rounding)
              << key << " in line " << line;
        }
      }
    }
  }

  static void expect_to_resume(const std::string& name, const std::string& plugins) {
    fs::copy(v1() / "runs" / name, "stored",
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    const Outcome outcome = trainer(config(name, plugins) + Words{"-o", "stored", "-R"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, has("resuming from stored/checkpoints/step-6"));
    // Above all, no default has changed and no state is lost.
    for (const std::string& warning : core::split(outcome.err, '\n')) {
      if (name == "half" && warning.starts_with("warning: fp16 is meant for GPUs")) {
        continue;
      }
      EXPECT_THAT(warning,
                  ::testing::ContainsRegex("checkpoint: (the plugin|the ranks "
                                           "ran|trainer.train.max_steps|meta.plugin_path)"));
    }
    expect_as_released(name, "stored");
  }

  static void expect_to_train(const std::string& run, const std::string& name,
                              const Words& flags = {}) {
    const Outcome outcome = trainer(config(name, old_binary_folder()) + Words{"-o", run} + flags);
    ASSERT_EQ(outcome.status, 0) << outcome;
    expect_as_released(name, run);
  }
};

TEST_F(FirstRelease, HasNotBeenEdited) {
  const Outcome outcome = script(
      R"(cd "$V1"; find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)",
      {"V1=" + v1().string()});
  EXPECT_EQ(outcome.out.substr(0, 64) + "\n", read(v1().string() + ".sha256"));
}

TEST_F(FirstRelease, PluginOnItsOwnHeadersTrainsAsItDid) {
  expect_to_train("plain", "own");
  expect_to_train("fused", "own", set({"optimizer.path=frozen.fast.Momentum"}));
}

TEST_F(FirstRelease, PluginOnItsOwnHeadersResumesItsRun) {
  expect_to_resume("own", old_binary_folder());
}

TEST_F(FirstRelease, PluginBuildsOnThePresentSdkAndResumesItsRun) {
  // CMakeLists.txt says why a build by GCC has a copy.
  const fs::path for_gcc = build_folder() / "tests/compat/plugin";
  fs::copy(fs::exists(for_gcc) ? for_gcc : v1() / "plugin", "frozen");
  const Outcome outcome = script("frozen/build.sh");
  ASSERT_EQ(outcome.status, 0) << outcome;
  expect_to_resume("own", "frozen/build");
}

TEST_F(FirstRelease, BundledComponentsTrainAndResumeAsTheyDid) {
  expect_to_train("run", "bundled");
  expect_to_resume("bundled", old_binary_folder());
}

TEST_F(FirstRelease, SparseRunInHalfPrecisionResumesAsItDid) {
  expect_to_resume("half", old_binary_folder());
  const auto then = weights(v1() / "expected/half/model.safetensors");
  for (const auto& [name, weight] : weights("stored")) {
    EXPECT_TRUE(weight.eq(0).equal(then.at(name).eq(0))) << name;
  }
}

TEST_F(FirstRelease, CommandLinesStillWork) {
  const Outcome outcome = script(R"(bash "$V1/commands.sh")",
                                 {"V1=" + v1().string(), "PLUGINS=" + old_binary_folder()});
  EXPECT_EQ(outcome.status, 0) << outcome;
}

/// Each argument keeps its name, type and default. Choices may be added, and bounds widened.
void expect_kept(const Json& then, const Json& now, const std::string& where) {
  for (const Json& old : then) {
    const std::string name = c10::str(where, " ", old["name"].get<std::string>());
    const auto found =
        std::ranges::find_if(now, [&](const Json& field) { return field["name"] == old["name"]; });
    ASSERT_NE(found, now.end()) << name;
    EXPECT_EQ(found->at("type"), old["type"]) << name;
    if (old.contains("default") && !old["default"].is_object()) {
      EXPECT_EQ(found->value("default", Json()), old["default"]) << name;
    }
    for (const Json& choice : old.value("choices", Json::array())) {
      EXPECT_THAT(found->at("choices"), ::testing::Contains(choice)) << name;
    }
    expect_kept(old.value("fields", Json::array()), found->value("fields", Json::array()), name);
  }
}

TEST_F(FirstRelease, BundledComponentsKeepTheirArguments) {
  const Json now = Json::parse(trainer({"--list-plugins", "--json"}).out)["components"];
  const std::vector<Json> then = read_lines(v1() / "components.jsonl");
  EXPECT_EQ(then.size(), 50);
  for (const Json& old : then) {
    const auto found =
        std::ranges::find_if(now, [&](const Json& entry) { return entry["path"] == old["path"]; });
    ASSERT_NE(found, now.end()) << old["path"];
    EXPECT_EQ(found->at("kind"), old["kind"]);
    expect_kept(old["args"], found->at("args"), old["path"]);
  }
}

TEST_F(FirstRelease, SdkSymbolsAreOnlyEverAppended) {
  const std::string listed = read(source_folder() / "sdk/exports.txt");
  EXPECT_TRUE(listed.starts_with(read(v1() / "exports.txt")));
  std::ifstream library(build_folder() / "lib/libtrainer_sdk.so", std::ios::binary);
  EXPECT_THAT(core::ElfFile(library).exports(),
              ::testing::UnorderedElementsAreArray(core::split(listed, '\n')))
      << "append each new symbol to sdk/exports.txt, and raise TRAINER_SDK_LEVEL; remove none";
}

}  // namespace
}  // namespace trainer::test

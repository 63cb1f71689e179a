#include "core/base/text.h"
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

}  // namespace
}  // namespace trainer::test

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Install = EndToEnd;

/// Where there is a g++ beside the build's own compiler, that builds the plugin.
TEST_F(Install, CanBeMovedAndRunsAPluginThatGccBuiltForAnother) {
  const std::string gcc = fs::path(TRAINER_COMPILER).replace_filename("g++");
  if (!fs::exists(gcc)) {
    GTEST_SKIP() << gcc << " is not installed";
  }
  for (const char* prefix : {"made here", "second"}) {
    const Outcome outcome =
        Process({TRAINER_CMAKE, "--install", build_folder(), "--prefix", fs::absolute(prefix)})
            .wait();
    ASSERT_EQ(outcome.status, 0) << outcome;
  }
  const Outcome outcome = script(R"(
      mv "made here" "it's moved"
      "it's moved/bin/trainer" --new-plugin acme
      acme/build.sh "-DCMAKE_CXX_COMPILER=$GCC" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
      cp acme/build/compile_commands.json .
      mkdir dropped
      cp acme/build/acme.so dropped
      rm -r "it's moved" acme
      second/bin/trainer -C hello -o run -W 2 --plugin-path dropped --set model.path=acme.Net
      second/bin/trainer --list-plugins --json >listing.json
      ldd second/bin/trainer second/lib/trainer/*/*.so >libraries.txt)",
                                 {"GCC=" + gcc, "TRAINER_PLUGIN_PATH="});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(summary("run")["best_score"], 0.5);
  EXPECT_THAT(read("compile_commands.json"),
              AllOf(has("g++", "s moved/include"), Not(has((source_folder() / "sdk").string()))));
  EXPECT_THAT(read("libraries.txt"), Not(has("not found")));
  EXPECT_THAT(read("libraries.txt"), Not(has(build_folder().string())));
  const Json listing = Json::parse(read("listing.json"));
  EXPECT_EQ(listing["refused"], Json::array());
  EXPECT_THAT(listing["components"][0]["library"].get<std::string>(),
              has("second/lib/trainer/plugins"));
  for (const auto& entry : fs::recursive_directory_iterator("second")) {
    EXPECT_TRUE(!entry.is_symlink() || fs::read_symlink(entry).is_relative()) << entry;
  }
}

TEST_F(Install, HasRecipesByNameAndForInheriting) {
  write("deep/er/mine.toml", R"(inherit = "${TRAINER_CONFIGS}/train/hello.toml"
      meta.save_dir = "${THIS_DIR}/kept"
      trainer.train.max_steps = 1)");
  write("child.toml", "inherit = 'deep/er/mine.toml'");
  EXPECT_EQ(trainer({"-C", "child.toml"}).status, 0);
  EXPECT_EQ(summary("deep/er/kept/child")["steps"], 1);
  EXPECT_THAT(trainer({"-C", "helo"}).err, has("no such recipe; did you mean \"hello\"?"));
  fs::create_directory("dcgan");
  EXPECT_THAT(trainer({"-C", "dcgan", "--print-config"}).out, has("vision.GAN"));
  write("hello", "mine = true");
  EXPECT_EQ(trainer({"-C", "hello", "--print-config"}).out, "mine = true\n");
  EXPECT_THAT(trainer({"--get-data", "; true"}, {"TRAINER_DATA=data"}).err,
              has("name the data to get"));
}

}  // namespace
}  // namespace trainer::test

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Scaffold = EndToEnd;

TEST_F(Scaffold, BuildsWithTheTrainersOwnToolchainAndPassesItsTest) {
  const Outcome outcome = script(R"(
      trainer --new-plugin test -o "it's mine"
      "it's mine/test.sh"
      cd "it's mine"
      sed -i 's/hidden = 128;/hidden = 96;/' model.cpp
      ./build.sh >rebuilt.txt
      cd ..
      trainer --describe test.Net -C "it's mine/train.toml"
      trainer -C "it's mine/train.toml")",
                                 {"CXX=false", "CXXFLAGS=--no-such-flag"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, AllOf(has(R"('it'\''s mine/build.sh')", "test passed its test"),
                                 ::testing::ContainsRegex("hidden +integer +96")));
  EXPECT_THAT(read("it's mine/rebuilt.txt"), AllOf(has("model.cpp"), Not(has("pch"))));
  EXPECT_EQ(std::ranges::count(read("it's mine/CMakeLists.txt"), '\n'), 10);
  EXPECT_EQ(summary("it's mine/runs/train")["plugins"]["test"], "0.1.0");
}

TEST_F(Scaffold, RefusesBadNamesAndKindsAndReplacesNoFile) {
  const auto refusal = [](const Words& arguments) {
    const Outcome outcome = trainer(Words{"--new-plugin"} + arguments);
    EXPECT_EQ(outcome.status, 2) << outcome;
    return outcome.err;
  };
  for (const char* name : {"a/b", "a.b", "a b", "a\"b", "$(a)", "1st", "модель", ".."}) {
    EXPECT_THAT(refusal({name}), has("a name starts with a letter")) << name;
  }
  EXPECT_THAT(refusal({"inherit"}), has("configs reserve"));
  EXPECT_THAT(refusal({"vision"}), has("would hide"));
  EXPECT_THAT(refusal({"mine", "--kind", "modle"}), has("did you mean \"model\"?"));
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
  write("mine/train.toml", "precious");
  EXPECT_THAT(refusal({"mine"}), has("mine already has train.toml"));
  EXPECT_EQ(read("mine/train.toml"), "precious");
  EXPECT_FALSE(fs::exists("mine/model.cpp"));
  EXPECT_THAT(trainer({"--build-plugin", "mine"}).err, has("has no CMakeLists.txt"));
}

class ScaffoldKind : public EndToEnd, public ::testing::WithParamInterface<std::string> {};

/// The test's own build has compiled each source, which spares a precompiled header for each.
TEST_P(ScaffoldKind, PassesTheCheckAndLearns) {
  const std::string& kind = GetParam();
  ASSERT_EQ(trainer({"--new-plugin", "my_module", "--kind", kind}).status, 0);
  EXPECT_EQ(read("my_module/" + kind + ".cpp"),
            read(source_folder() / "sdk/template/kinds" / (kind + ".cpp")));
  EXPECT_THAT(read("my_module/CMakeLists.txt"), has("(my_module " + kind + ".cpp)"));
  write("my_module/build/my_module.so",
        read(build_folder() / "tests/template" / ("template_" + kind + ".so")));
  const Outcome outcome = script(R"(
      trainer --check-plugin my_module/build/my_module.so -C my_module/train.toml
      trainer -C my_module/train.toml -o run -W 2)");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.err, "");
  EXPECT_GT(summary("run")["best_score"], 0.5);
}

INSTANTIATE_TEST_SUITE_P(Each, ScaffoldKind,
                         ::testing::Values("model", "loss", "dataset", "trainer", "optimizer",
                                           "scheduler", "metric", "callback", "sampler",
                                           "transform"),
                         [](const auto& kind) { return kind.param; });

TEST_F(Scaffold, MistakesThatWouldBeSilentDoNotCompile) {
  write("wrong/CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
      project(wrong CXX)
      find_package(Trainer REQUIRED)
      add_library(wrong MODULE wrong.cpp)
      target_link_libraries(wrong Trainer::sdk))");
  write("wrong/wrong.cpp", R"(#include <trainer/registry.h>
      #include <trainer/callback.h>
      #include <trainer/context.h>
      #include <trainer/dataset.h>
      #include <trainer/state.h>
      struct Idle : trainer::Callback { void subscribe(trainer::Events&) override {} };
      class Hidden : public Idle, trainer::Stateful {
        void save_state(trainer::State&) const override {}
        void load_state(const trainer::State&) override {}
      };
      struct Prepares : Idle { static void prepare(const trainer::Context&) {} };
      struct Data : trainer::Dataset {
        int64_t size() const override { return 1; }
        trainer::Batch get(int64_t, trainer::Random&) const override { return {}; }
      };
      struct BadPrepare : Data { static void prepare() {} };
      struct BadOpen : Data { static void open(int) {} };
      void add(trainer::Registry& registry) {
        registry.add<BadPrepare>("BadPrepare", "");
        registry.add<BadOpen>("BadOpen", "");
        registry.add<Hidden>("Hidden", "");
        registry.add<Prepares>("Prepares", "");
      })");
  const Outcome outcome = trainer({"--build-plugin", "wrong"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out + outcome.err, has("derive from Stateful and Subscribes publicly",
                                             "only a dataset can have prepare()",
                                             "a static prepare() takes", "a static open() takes"));
}

}  // namespace
}  // namespace trainer::test

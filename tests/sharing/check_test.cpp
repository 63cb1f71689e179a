#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class CheckPlugin : public EndToEnd {
 protected:
  static Outcome check(const Words& flags, int status) {
    Outcome outcome = trainer(
        Words{"--check-plugin", build_folder() / "tests/probe/probe.so", "-C", "base.toml"} +
        flags);
    EXPECT_EQ(outcome.status, status) << outcome;
    return outcome;
  }
  static Words data(const std::string& flaw) {
    return set({"train_dataset.path=probe.FlawedData", "train_dataset.args.flaw=" + flaw});
  }
  static Words net(const std::string& flaw) {
    return set({"model.path=probe.FlawedNet", "model.args.flaw=" + flaw});
  }
};

TEST_F(CheckPlugin, PassesSoundComponentsAndWritesNothing) {
  EXPECT_THAT(
      check(data("none") + net("none"), 0).out,
      has("ok       stamp      probe probe.extra 1.2.3", "ok       exports", "ok       libraries",
          "it uses probe.Points, probe.FlawedData, probe.FlawedNet", "it does not use probe.Fault",
          "ok       dataset    [train_dataset]", "ok       dataset    [validation_dataset]",
          "they reach all of 3 parameters", "bit for bit", "probe.so passed"));
  check(set({"model.args={ batch_norm = true, dropout = 0.3, tied = true }",
             "train_dataset.args.noise=1", "callbacks.ema.path=std.EMA", "optimizer.path=std.AdamW",
             "meta.precision=fp16"}),
        0);
  check(gan(), 0);
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
}

TEST_F(CheckPlugin, FindsDatasetsThatDoNotRepeat) {
  EXPECT_THAT(check(data("global_generator"), 2).out,
              has("FAILED   dataset", "another input when a sample is read again", "did not pass"));
  EXPECT_THAT(check(data("shared"), 2).out, has("another input when 4 threads read at once"));
  EXPECT_THAT(check(data("batches"), 2).out, has("from get_batch() than from get()"));
  EXPECT_THAT(check(set({"train_dataset.args.crash_at=5"}), 2).err,
              has("died in [train_dataset] probe.Points of signal 11"));
}

TEST_F(CheckPlugin, FindsParametersWithoutAGradient) {
  EXPECT_THAT(check(net("detached"), 2).out, has("FAILED   gradients", "none reached gate\n"));
  EXPECT_THAT(check(net("dead"), 0).out, has("warning  gradients", "all zero for gate\n"));
  EXPECT_THAT(check(set({"model.args.branches=true"}), 2).out,
              has("none reached never.weight, never.bias\n"));
}

TEST_F(CheckPlugin, FindsStateThatIsNotSavedOrNotLoaded) {
  EXPECT_THAT(check(net("unsaved"), 2).out, has("FAILED   state", "differs from an unbroken one"));
  EXPECT_THAT(check(net("unsaved_epochs") + set({"train_dataset.args.size=1000"}), 2).out,
              has("differs from an unbroken one"));
  EXPECT_THAT(check(net("unloaded"), 2).out, has("does not bring back [model] calls"));
}

TEST_F(CheckPlugin, FindsWhatIsWrongWithTheFileItself) {
  const auto alone = [](const std::string& name) {
    const Outcome outcome = trainer({"--check-plugin", build_folder() / "tests/odd" / name});
    EXPECT_EQ(outcome.status, 2) << outcome;
    return outcome.out + outcome.err;
  };
  EXPECT_THAT(alone("exports.so"), has("FAILED   exports", "stray_function()", "add -C CONFIG"));
  EXPECT_THAT(alone("other_libtorch.so"), AllOf(has("LibTorch 1.13.1"), Not(has("code ran"))));
  EXPECT_THAT(alone("undefined_symbol.so"), has("function_that_nobody_defines"));
  EXPECT_THAT(alone("crashes.so"), has("crashes.so of signal 11"));
  EXPECT_THAT(alone("absent.so"), has("it is not a file"));
}

TEST_F(CheckPlugin, ChecksTheNamedFileAndNoOtherOfItsModule) {
  const fs::path teams = build_folder() / "tests/teams";
  const Words flags = {"--check-plugin", teams / "red_2.so", "-C",
                       "base.toml",      "--plugin-path",    teams};
  const Outcome outcome = trainer(flags + set({"model.path=red.Net", "requires.red=>=2"}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  // Nor does a launcher's rank make it leave the work to another.
  const Outcome unused = trainer(flags, {"RANK=1", "WORLD_SIZE=2"});
  EXPECT_EQ(unused.status, 2);
  EXPECT_THAT(unused.out, has("it uses none of this plugin's components: red.Net, red.Error"));
}

TEST_F(CheckPlugin, DoesNotPassWhenItIsCutShort) {
  EXPECT_THAT(check(fault("step = 1, action = 'sigterm'"), 2).err, has("stopped by signal 15"));
}

}  // namespace
}  // namespace trainer::test

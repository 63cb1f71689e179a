#include "tests/support/end_to_end.h"
#include "tools/trainer/options.h"

namespace trainer::test {
namespace {

using Config = EndToEnd;

TEST_F(Config, AMisspeltArgumentStopsTheRunBeforeAnyRankStarts) {
  write("mine.toml", "inherit = 'base.toml'\n\n[model.args]\nhiden_size = 8\n");
  const Outcome outcome = trainer({"-C", "mine.toml", "-W", "2"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.err,
            "error: mine.toml:4: probe.Net has no argument \"hiden_size\"; did you mean "
            "\"hidden_size\"?\n"
            "       see: trainer --describe probe.Net\n");
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_F(Config, ASwappedLossIsToldOfItsParentsArgument) {
  write("parent.toml",
        "inherit = 'base.toml'\ntrain_dataset.args.target = 'real'\nvalidation_dataset = false\n"
        "[loss_function]\npath = 'std.huber_loss'\n[loss_function.args]\ndelta = 0.5\n");
  const std::string child = "inherit = 'parent.toml'\n[loss_function]\npath = 'std.l1_loss'\n";
  const Outcome refused = trainer({"-C", write("child.toml", child)});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err,
              has("parent.toml:7:", "\"delta\"", "inherit = false under [loss_function]"));
  EXPECT_EQ(trainer({"-C", write("child.toml", child + "inherit = false\n")}).status, 0);
  EXPECT_EQ(summary("runs/child")["status"], "completed");
}

TEST_F(Config, AllMistakesAreListedAtOnce) {
  write("mine.toml", R"(inherit = "base.toml"
[meta]
seed = "one"
precision = "bf17"
save_dir = "$TRAINER_TEST_UNSET/runs"
[model.args]
hidden_size = 0
outputs = [1, 2.5]
[optimizer]
momentum = 0.5
[trainer]
epochs = 3
[sheduler]
path = "std.Cosine"
[metrics.accuracy]
path = "std.Acuracy"
[callbacks.stop]
path = "std.SGD"
[callbacks.fault]
path = "probe.Fault"
)");
  const Outcome outcome = trainer({"-C", "mine.toml", "--set", "trainer.train.max_steps=many"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(
      outcome.err,
      has("mine.toml:3: meta.seed must be an integer, not the string \"one\"",
          "mine.toml:4: meta.precision cannot be \"bf17\"; did you mean \"bf16\"?",
          "mine.toml:5: meta.save_dir cannot be expanded: the environment variable "
          "TRAINER_TEST_UNSET",
          "mine.toml:7: model.args.hidden_size must be at least 1, not 0",
          "mine.toml:8: model.args.outputs[1] must be an integer, not 2.5",
          "mine.toml:10: [optimizer] has no key \"momentum\"; did you mean "
          "optimizer.args.momentum?",
          "mine.toml:12: [trainer] has no key \"epochs\"; did you mean trainer.train.epochs?",
          "mine.toml:13: a config has no key \"sheduler\"; did you mean \"scheduler\"?",
          "mine.toml:16: there is no metric \"std.Acuracy\"; did you mean \"std.Accuracy\"?",
          "mine.toml:18: std.SGD is of the kind optimizer",
          "mine.toml:19: callbacks.fault.args.action is missing",
          "--set trainer.train.max_steps=many: trainer.train.max_steps must be an integer or "
          "false"));
}

TEST_F(Config, KeysThatContradictEachOtherAreRefused) {
  const auto refusal = [](const Words& keys) { return failure(2, "run", set(keys)); };
  EXPECT_THAT(refusal({"model=false"}), has("no model"));
  EXPECT_THAT(refusal({"models.other.path=probe.Net"}), has("either [model] or [models.NAME]"));
  EXPECT_THAT(refusal({"optimizer.models=['modle']"}), has("did you mean \"model\""));
  EXPECT_THAT(refusal({"metrics.step.path=std.Accuracy"}), has("another name"));
  EXPECT_THAT(refusal({"callbacks.\"../up\".path=probe.Watch"}), has("needs a name"));
  EXPECT_THAT(refusal({"validation_dataset.dataloader.drop_last=true"}),
              has("scores every sample"));
  EXPECT_THAT(refusal({"metrics.accuracy.path=std.Accuracy", "trainer.validation.monitor=acuracy"}),
              has("did you mean \"accuracy\"", "is a higher \"acuracy\" better?"));
  EXPECT_THAT(refusal({"loss_function=false"}), has("std.Supervised", "needs a [loss_function]"));
  EXPECT_THAT(
      refusal({"meta=3", "trainer=[1]", "optimizers=1", "train_dataset.args='x'"}),
      has("meta must be a table", "trainer must be a table", "train_dataset.args must be a table"));
}

TEST_F(Config, NestedComponentsAndDeclaredTablesAreCheckedToo) {
  EXPECT_THAT(failure(2, "run",
                      set({"scheduler={ path = 'std.Warmup', args.steps = 1 }",
                           "scheduler.args.then={ path = 'std.Cosine', args.lenght = 3 }",
                           "metrics.score.path=probe.Scripted", "script.score=[1]"})),
              has("std.Cosine has no argument \"lenght\"", "[script] has no key \"score\"",
                  "script.scores is missing"));
  EXPECT_THAT(failure(2, "run", set({"script.scores=[1]"})), has("a config has no key \"script\""));
}

TEST_F(Config, FullSubNetsShortFormsWork) {
  train("run", set({"loss_function={ inherit = false, name = 'mse_loss' }",
                    "train_dataset.args.target=real", "validation_dataset=false",
                    "optimizer={ inherit = false, lr = 1, beta1 = 0.5 }"}));
  const Json config =
      Json::parse(trainer({"-C", "run/config.toml", "--print-config", "--json"}).out);
  EXPECT_EQ(config["loss_function"]["path"], "std.mse_loss");
  EXPECT_EQ(config["optimizer"]["path"], "std.Adam");
  EXPECT_EQ(config["optimizer"]["args"]["lr"], 1.0);
  EXPECT_EQ(config["optimizer"]["args"]["beta1"], 0.5);
}

TEST_F(Config, OfAShortAndALongFormTheLaterOneWins) {
  const auto rate = [](const std::string& run, const Words& keys) {
    train(run, set(keys));
    return metrics(run, "train").at(0)["lr"].get<double>();
  };
  EXPECT_EQ(rate("short", {"optimizer.lr=0.3"}), 0.3);
  EXPECT_EQ(rate("long", {"optimizer.lr=0.3", "optimizer.args.lr=0.2"}), 0.2);
  EXPECT_THAT(failure(2, "both", set({"optimizer={ lr = 1, args.lr = 2 }"})),
              has("optimizer.args.lr"));
  train("named", set({"loss_function.name=l1_loss", "train_dataset.args.target=real",
                      "validation_dataset=false"}));
  EXPECT_THAT(read("named/config.toml"), has("std.l1_loss"));
}

TEST_F(Config, OverridesThatWouldNotDoWhatTheySayAreCalledOut) {
  write("base.toml", read("base.toml") +
                         "[trainer.validation]\nsave_max_metric_score = "
                         "true\n[metrics.accuracy]\npath = 'std.Accuracy'\n");
  EXPECT_THAT(failure(2, "run", set({"trainer.validation.monitor=loss"})), has("the worst loss"));
  EXPECT_THAT(failure(2, "run", set({"optimizer.path=probe.PlainSgd"})),
              has("add --set optimizer.inherit=false"));
  EXPECT_THAT(failure(2, "run", set({"callbacks.ema={}"})), has("[callbacks.ema] needs a path"));
  EXPECT_THAT(failure(2, "run", set({"meta.save_dir=~root/runs"})), has("~user"));
  EXPECT_THAT(failure(2, "run", Words{"--dry-run"} + set({"trainer.validation.monitor=acc"})),
              has("no score \"acc\""));
  EXPECT_THAT(
      train("run", set({"train_dataset.dataloader.batch_size=2", "meta.plugin_path=moved"})).err,
      has("batch_size has no effect", "moved (no such folder)"));
}

TEST_F(Config, FullSubNetsOwnPairMergesAsInPython) {
  const fs::path folder = reference_folder() / "configs";
  if (!fs::exists(folder)) {
    GTEST_SKIP() << folder << " is absent";
  }
  fs::current_path(folder);
  const Outcome outcome =
      trainer({"-C", "config/train/fullsubnet_baseline.toml", "--print-config", "--json"});
  EXPECT_EQ(nlohmann::json::parse(outcome.out),
            nlohmann::json::parse(read("fullsubnet_baseline.merged.json")));
}

TEST_F(Config, PrintConfigLoadsNoPluginAndExpandsNothing) {
  write("mine.toml", "[model]\npath = 'absent.Net'\n[meta]\nsave_dir = '~/$UNSET'\n");
  EXPECT_EQ(trainer({"-C", "mine.toml", "--print-config", "--set", "model.args.sizes=[1, 2]"}).out,
            "[model]\npath = \"absent.Net\"\n\n[model.args]\nsizes = [1, 2]\n\n[meta]\nsave_dir = "
            "\"~/$UNSET\"\n");
}

TEST_F(Config, TheResolvedConfigRunsAgainAsItIs) {
  const std::string description = "a \"quote\", a \\, $HOME and\n[a.table]";
  fs::create_directories("plugins $here");
  fs::copy(build_folder() / "tests/probe/probe.so", "plugins $here");
  const Words no_path = {"TRAINER_PLUGIN_PATH="};
  ASSERT_EQ(
      trainer(Words{"-C", "base.toml", "-o", "first", "--plugin-path", "plugins $here"} +
                  set({"meta.description=" + description, "model.args.init=random", "meta.seed=5",
                       "optimizer.args.groups=[{ match = '*.bias', lr = 0.01 }]"}),
              no_path)
          .status,
      0);
  fs::current_path("first/logs");
  ASSERT_EQ(trainer({"-C", "../config.toml", "-o", "../../second"}, no_path).status, 0);
  fs::current_path("../..");
  EXPECT_EQ(read("first/config.toml"), read("second/config.toml"));
  EXPECT_EQ(largest_difference(weights("first"), weights("second")), 0);
  EXPECT_EQ(Json::parse(trainer({"-C", "second/config.toml", "--print-config", "--json"})
                            .out)["meta"]["description"],
            description);
}

TEST_F(Config, ADryRunTriesBothDatasetsAndKeepsNothing) {
  const Outcome outcome = train("run", {"--dry-run", "-W", "2"});
  EXPECT_THAT(outcome.out,
              has("one training batch: loss", "one validation batch: loss", "(8 samples)"));
  EXPECT_THAT(failure(2, "run", {"--dry-run", "--set", "validation_dataset.args.throw_at=1"}),
              has("[validation_dataset] probe.Points, sample 1: this sample is unreadable"));
  EXPECT_FALSE(fs::exists("run"));
}

using CommandLine = EndToEnd;

TEST_F(CommandLine, TakesEverySpellingThatScriptsRelyOn) {
  ASSERT_EQ(trainer({"--configuration", "base.toml", "--world_size", "1", "--output-dir", "run",
                     "--distributed-backend", "gloo", "--verbose"})
                .status,
            0);
  train("run", {"--resume", "--world-size=1", "-d", "gloo", "-v"});
  train("a", {"--preloaded_model_path", "run", "--only_validation"});
  train("b", {"--preloaded-model-path", "run", "--only-validation"});
  EXPECT_THAT(trainer({"--version"}).out, has("trainer 1.", "LibTorch 2."));
  EXPECT_THAT(trainer({"--help"}).out, has("--list-plugins", "--dry-run"));
}

TEST_F(CommandLine, ExpandsATildeThatTheShellLeftAlone) {
  ASSERT_EQ(
      trainer({"-C", "base.toml", "--output-dir=~/run"}, {"HOME=" + fs::absolute("home").string()})
          .status,
      0);
  EXPECT_EQ(summary("home/run")["status"], "completed");
}

TEST_F(CommandLine, ClosedStreamsDoNotLeakIntoTheRunsFiles) {
  const Words flags = Words{"-C", "base.toml", "-o", "run"} +
                      set({"train_dataset.args.nan_at=[3]", "trainer.train.on_non_finite=skip"});
  ASSERT_EQ(Process(Words{"sh", "-c", R"(exec env "$@" <&- >&- 2>&-)", "sh"} + command(flags))
                .wait()
                .status,
            0);
  EXPECT_EQ(read_lines("run/metrics.jsonl").size(), 4);
  EXPECT_EQ(read("run/.lock"), "");
}

TEST_F(CommandLine, RefusesMistakesWithStatus2) {
  EXPECT_THAT(failure(2, "run", {"--dryrun"}), has("did you mean --dry-run?"));
  EXPECT_THAT(failure(2, "run", {"-W", "0"}), has("--world_size", "not in range"));
  EXPECT_THAT(failure(2, "run", {"-R", "-P", "x"}), has("excludes"));
  EXPECT_THAT(failure(2, "run", {"-d", "smoke"}), has("gloo"));
  EXPECT_THAT(failure(2, "run", {"--plugin-path", "absent"}), has("absent is not a folder"));
  EXPECT_THAT(failure(2, "", {}), has("it is empty"));
  EXPECT_THAT(trainer({"base.toml"}).err, has("goes after -C"));
  EXPECT_EQ(trainer({}).status, 2);
}

using Remedy = EndToEnd;

TEST_F(Remedy, ForACommaSuitsWhatTheKeyTakes) {
  const std::string one = failure(2, "one", set({"optimizer.lr=0.1,0.01"}));
  EXPECT_THAT(one, AllOf(has("write one number"), Not(has("brackets"))));
  train("one", set({"optimizer.lr=0.1"}));
  EXPECT_THAT(failure(2, "list", set({"train_dataset.args.nan_at=30,31"})), has("needs brackets"));
  train("list", set({"train_dataset.args.nan_at=[30,31]"}));
  EXPECT_THAT(failure(2, "inner", set({"train_dataset.args.nan_at=['30,31']"})),
              Not(has("brackets")));
}

TEST_F(Remedy, ForAStoppedRunLeavesOutItsFirstWeights) {
  train("first");
  const Outcome stopped =
      attempt("run", Words{"-P", "first"} + fault("step = 1, action = 'sigterm'"));
  EXPECT_THAT(stopped.out, has("with -R and without -P"));
  EXPECT_THAT(failure(2, "run", {"-P", "first"}), has("with -R and without -P"));
  train("run", {"-R"});
}

using QuickStart = EndToEnd;

TEST_F(QuickStart, FetchesOnlyTheDemoDataThatTheConfigNames) {
  const auto with_folder = [](const std::string& name) {
    return trainer(Words{"--quick-start", "-C", "base.toml", "--dry-run"} +
                       set({"train_dataset.args.folder=${TRAINER_DATA:-~/data}/" + name + "/a"}),
                   {"TRAINER_DATA=" + fs::absolute("data").string()});
  };
  EXPECT_EQ(with_folder("my own").status, 0);
  fs::create_directories("data/fashion-mnist");
  EXPECT_EQ(with_folder("fashion-mnist").status, 0);
  EXPECT_TRUE(fs::is_empty("data/fashion-mnist"));
  // With a folder in the way of its lock, the script fails before it downloads anything.
  fs::create_directories("data/.text-demo.lock");
  const Outcome refused = with_folder("text-demo");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, has(".text-demo.lock"));
}

TEST_F(QuickStart, WithoutAConfigTakesTheDemoAndAFolderThatIsFree) {
  const auto options_for = [](std::vector<const char*> words) {
    words.insert(words.begin(), {"trainer", "--quick-start"});
    return cli::parse_options(static_cast<int>(words.size()), words.data());
  };
  EXPECT_THAT(options_for({}).configuration, has("fashion_mnist.toml"));
  EXPECT_EQ(options_for({}).placement.world_size, 2);
  EXPECT_EQ(options_for({"-W", "1"}).placement.world_size, 1);
  write("runs/fashion_mnist/config.toml", "");
  write("runs/fashion_mnist-2/config.toml", "");
  EXPECT_EQ(options_for({}).output, "runs/fashion_mnist-3");
  EXPECT_EQ(options_for({"-R"}).output, "runs/fashion_mnist-2");
  EXPECT_EQ(options_for({"-V"}).output, "");
  EXPECT_EQ(options_for({"--list-plugins"}).configuration, "");
  EXPECT_THAT(trainer({"--dry-run"}).err, has("needs a config", "-C hello"));
}

}  // namespace
}  // namespace trainer::test

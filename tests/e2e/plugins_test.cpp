#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

constexpr const char* kRan = "the odd library's code ran";

class Plugins : public EndToEnd {
 protected:
  static std::string odd(const std::string& name) {
    return read(build_folder() / "tests/odd" / (name + ".so"));
  }
  static Words needing_odd() {
    return {"--plugin-path", "odd", "--set", "callbacks.idle.path=odd.Idle"};
  }

  static Json listing(const Words& arguments = {}, const Words& environment = {}) {
    const Outcome outcome = trainer(Words{"--list-plugins", "--json"} + arguments, environment);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return Json::parse(outcome.out);
  }

  static Json component(const Json& listing, const std::string& path) {
    const auto found = std::ranges::find(listing["components"], path, [](const Json& entry) {
      return entry["path"].get<std::string>();
    });
    return found == listing["components"].end() ? Json() : *found;
  }

  /// A bad library is listed as refused, stops a run that needs it, and stops no other.
  static void expect_refused(const std::string& bytes,
                             const ::testing::Matcher<std::string>& reason, bool unloaded) {
    const fs::path file = write("odd/odd.so", bytes);
    const Json listed = listing({"--plugin-path", "odd"});
    ASSERT_EQ(listed["refused"].size(), 1) << listed["refused"];
    EXPECT_EQ(listed["refused"][0]["library"], fs::canonical(file).string());
    EXPECT_THAT(listed["refused"][0]["reason"].get<std::string>(), reason);
    EXPECT_FALSE(component(listed, "std.Adam").is_null());
    const std::string error = failure(2, "run", needing_odd());
    EXPECT_THAT(error, AllOf(has("odd/odd.so"), reason));
    EXPECT_EQ(error.find(kRan) == std::string::npos, unloaded);
    EXPECT_EQ(train("run", {"--plugin-path", "odd", "--dry-run"}).err, "");
  }
};

TEST_F(Plugins, AreListedByKindAndAsJson) {
  const Outcome table = trainer({"--list-plugins"});
  EXPECT_THAT(table.out, has("models\n", "losses\n", "datasets\n", "trainers\n", "optimizers\n",
                             "schedulers\n", "metrics\n", "callbacks\n", "vision.CNN",
                             "probe.extra.Prepared"));
  const Json net = component(listing(), "probe.Net");
  EXPECT_EQ(net["kind"], "model");
  EXPECT_EQ(net["version"], "1.2.3");
  EXPECT_EQ(net["summary"], "Two layers, with oddities on request.");
  EXPECT_EQ(net["library"], fs::canonical(build_folder() / "tests/probe/probe.so").string());
  EXPECT_EQ(net["args"][1],
            Json::parse(R"({"name": "hidden_size", "type": "integer", "help": "Hidden width.",
                                            "required": false, "optional": false, "default": 8, "min": 1})"));
}

TEST_F(Plugins, DescribeShowsArgumentsOrTheNearestPath) {
  EXPECT_THAT(
      trainer({"--describe", "std.AdamW"}).out,
      AllOf(has("std.AdamW (optimizer)", "groups[].match", "required", "(at least 0 and below 1)"),
            ::testing::ContainsRegex("weight_decay +real +0.01")));
  for (const char* slip : {"vision.CNNN", "vison.CNN", "CNN", "std.cnn"}) {
    const Outcome outcome = trainer({"--describe", slip});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, has("did you mean \"vision.CNN\"?"));
  }
}

TEST_F(Plugins, TheCoreHasNoComponentOfItsOwn) {
  fs::create_directories("elsewhere/bin");
  fs::copy(build_folder() / "bin/trainer", "elsewhere/bin");
  fs::create_directory("elsewhere/lib");
  fs::copy(build_folder() / "lib/libtrainer_sdk.so.1", "elsewhere/lib");
  const Outcome outcome = Process({"TRAINER_PLUGIN_PATH=", "XDG_DATA_HOME=/nonexistent",
                                   "elsewhere/bin/trainer", "--list-plugins", "--json"})
                              .wait();
  EXPECT_EQ(Json::parse(outcome.out)["components"], Json::array());
}

TEST_F(Plugins, FilesThatAreNoPluginsAreRefusedUnloaded) {
  expect_refused("", has("empty"), true);
  expect_refused("INPUT(-lodd)\n", has("not a shared library"), true);
  expect_refused(odd("no_stamp"), has("no TRAINER_PLUGIN stamp"), true);
  std::string other_processor = odd("good");
  other_processor[18] = 21;  // e_machine: 64-bit PowerPC
  expect_refused(other_processor, has("another processor"), true);
}

TEST_F(Plugins, HalfCopiedLibrariesAreRefusedUnloaded) {
  std::string whole = odd("good");
  expect_refused(whole.substr(0, whole.size() - 1), has("truncated"), true);
  // Without section headers, as after sstrip, only the segments show that something is missing.
  whole.replace(40, 8, 8, '\0').replace(60, 2, 2, '\0');
  expect_refused(whole.substr(0, 6000), has("truncated"), true);
}

TEST_F(Plugins, OtherBuildsAreRefusedUnloadedWithBothValues) {
  expect_refused(odd("old_string_abi"), has("_GLIBCXX_USE_CXX11_ABI=0", "_GLIBCXX_USE_CXX11_ABI=1"),
                 true);
  expect_refused(odd("other_libtorch"), has("LibTorch 1.13.1", "has LibTorch 2."), true);
  expect_refused(odd("other_sdk_abi"), has("SDK ABI 99", "has SDK ABI 1"), true);
  expect_refused(odd("newer_sdk_level"), has("SDK level 99", "has SDK level 2"), true);
}

TEST_F(Plugins, LibrariesThatFailWhileLoadingAreRefused) {
  expect_refused(odd("undefined_symbol"), has("undefined symbol", "function_that_nobody_defines"),
                 true);
  expect_refused(odd("throws"), has("no licence server"), false);
  expect_refused(odd("crashes"), has("signal 11"), false);
}

TEST_F(Plugins, TheFirstFolderWinsAndTheListingShowsWhatItShadows) {
  const Words folders = {"flag", "config", "variable", "data home/trainer/plugins"};
  for (const std::string& folder : folders) {
    write(fs::path(folder) / "odd.so", odd("good"));
  }
  write("mine.toml", "meta.plugin_path = ['config']");
  for (std::size_t removed = 0; removed < folders.size(); ++removed) {
    const Json listed = listing({"--plugin-path", "flag", "-C", "mine.toml"},
                                {"TRAINER_PLUGIN_PATH=absent::variable"});
    const fs::path winner = fs::canonical(folders[removed]) / "odd.so";
    EXPECT_EQ(component(listed, "odd.Idle")["library"], winner.string());
    EXPECT_EQ(listed["shadowed"].size(), folders.size() - removed - 1);
    fs::remove(winner);
  }
}

TEST_F(Plugins, OneThatIsPartlyShadowedIsRecordedUnderAModuleThatItProvides) {
  write("odd/odd.so", odd("good"));
  write("later/both.so", odd("two_modules"));
  const Words even = Words{"--plugin-path", "later"} + set({"callbacks.even.path=even.Idle"});
  train("both", needing_odd() + even);
  EXPECT_EQ(summary("both")["plugins"]["odd"], "1.0");
  EXPECT_EQ(summary("both")["plugins"]["even"], "2.0");
  train("one", Words{"--plugin-path", "odd"} + even);
  EXPECT_FALSE(summary("one")["plugins"].contains("odd"));
  EXPECT_EQ(summary("one")["plugins"]["even"], "2.0");
}

TEST_F(Plugins, OneThatIsReplacedWhileItLoadsIsNotRecordedAsTheOther) {
  write("odd/odd.so", odd("replaced"));
  write("next", odd("good"));
  EXPECT_THAT(failure(2, "run", needing_odd()), has("replaced while it was being loaded"));
  train("run", needing_odd());
}

TEST_F(Plugins, NeitherTheWorkingDirectoryNorSubfoldersAreSearched) {
  write("odd.so", odd("good"));
  write("folder/deeper/odd.so", odd("good"));
  EXPECT_TRUE(component(listing({"--plugin-path", "folder"}, {"TRAINER_PLUGIN_PATH=:"}), "odd.Idle")
                  .is_null());
}

TEST_F(Plugins, TwoInOneFolderAreAnErrorOnlyForRunsThatNeedThem) {
  write("odd/one.so", odd("good"));
  fs::create_symlink("one.so", "odd/link.so");
  train("run", needing_odd());
  write("odd/two.so", odd("good"));
  EXPECT_THAT(failure(2, "other", needing_odd()), has("two.so", "both provide the module \"odd\""));
  EXPECT_EQ(train("other", {"--plugin-path", "odd"}).err, "");
}

TEST_F(Plugins, FallingBackPastARefusedLibraryIsSaidAloud) {
  write("odd/odd.so", odd("other_libtorch"));
  write("data home/trainer/plugins/odd.so", odd("good"));
  EXPECT_THAT(train("run", needing_odd()).err, has("warning: using", "odd/odd.so is refused"));
}

TEST_F(Plugins, AnExceptionNamesComponentAndRankAndHasABacktraceOnlyWithV) {
  const Words failing = Words{"-W", "2"} + fault("rank = 1, step = 2, action = 'throw'");
  EXPECT_EQ(failure(1, "quiet", failing),
            "error: rank 1: [callbacks.fault] probe.Fault: the probe struck\n");
  EXPECT_THAT(failure(1, "loud", failing + Words{"-v"}), has("the probe struck", "frame #"));
  EXPECT_THAT(failure(1, "model", set({"model.args.inputs=5"})),
              has("rank 0: [model] probe.Net: ", "mat1 and mat2"));
  EXPECT_THAT(failure(1, "number", fault("step = 1, action = 'throw_number'")),
              has("probe.Fault", "not a std::exception"));
  EXPECT_THAT(failure(2, "early", fault("action = 'throw', at = 'construction'")),
              has("probe.Fault: the probe struck"));
}

TEST_F(Plugins, AStaticTensorAndARegisteredOperatorNeverSpoilTheExit) {
  for (int run = 0; run < 20; ++run) {
    const Outcome outcome = attempt(std::to_string(run), {"-W", run % 2 == 0 ? "1" : "2"});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.err, "");
  }
}

TEST_F(Plugins, StampsAndSectionsThatCouldNeverWorkAreRefused) {
  expect_refused(odd("bad_version"), has(R"(a version such as "1.2.0", not "latest")"), true);
  expect_refused(odd("bad_module"), has("must name modules", "odd,even"), true);
  expect_refused(odd("core_section"), has("[trainer.train], which belongs to the core"), false);
}

TEST_F(Plugins, CannotAskForTheProgressEarlyOrLogUnderTheHostsNames) {
  const auto flawed = [](const std::string& flaw) {
    return set({"model.path=probe.FlawedNet", "model.args.flaw=" + flaw});
  };
  EXPECT_THAT(failure(2, "run", flawed("early_progress")), has("ask in Event::kStart"));
  for (const std::string name : {"loss", "loss/term", "step", "lr/critic", "host/later"}) {
    EXPECT_THAT(failure(2, "run", flawed("logs " + name) + Words{"--dry-run"}),
                has("metrics.jsonl has its own \"" + name));
  }
  train("run", flawed("logs mine/loss"));
  EXPECT_EQ(metrics("run", "train").back().at("mine/loss"), 1);
}

TEST_F(Plugins, ANestedModelIsSavedWithItsOwnerAndOutlivesIt) {
  const Words owner = set({"model.path=probe.Owner", "model.args.inner.path=probe.FlawedNet"});
  EXPECT_THAT(train("run", owner).out, has("inner shares: 2"));
  EXPECT_TRUE(weights("run").contains("inner.layer.weight"));
  EXPECT_TRUE(fs::exists("run/checkpoints/latest/state/model.args.inner.safetensors"));
  EXPECT_THAT(failure(2, "other", owner + set({"model.args.forgets=true"})),
              has("a Nested argument is missing from"));
}

TEST_F(Plugins, ASharedSectionObeysAllThatDeclareIt) {
  const Words both =
      set({"callbacks.a.path=probe.SharesSmall", "callbacks.b.path=probe.SharesLarge"});
  EXPECT_THAT(failure(2, "run", both), has("shared.size is missing", "different defaults"));
  EXPECT_THAT(failure(2, "run", both + set({"shared.size=2"})), has("must be at least 5"));
  EXPECT_EQ(std::ranges::count(failure(2, "run", both + set({"shared.size=x"})), '\n'), 1);
  train("run", both + set({"shared.size=5"}));
}

}  // namespace
}  // namespace trainer::test

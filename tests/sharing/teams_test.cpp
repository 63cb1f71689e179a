#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Teams : public EndToEnd {
 protected:
  Teams() {
    deliver("red.so", "red team");
    deliver("red_2.so", "red next");
    for (const char* file : {"blue.so", "libhelper.so", "libdeep.so"}) {
      deliver(file, "blue team");
    }
  }

  static void deliver(const std::string& file, const fs::path& folder) {
    write(folder / file, read(build_folder() / "tests/teams" / file));
  }

  static Words red() { return {"--plugin-path", "red team", "--set", "model.path=red.Net"}; }

  static std::string sha256(const std::string& file) {
    return Process({"sha256sum", file}).wait().out.substr(0, 64);
  }
};

TEST_F(Teams, WithTheSameClassNamesWorkInOneRun) {
  const std::string path =
      "TRAINER_PLUGIN_PATH=red team:blue team:" + (build_folder() / "tests/probe").string();
  const Outcome outcome = trainer(Words{"-C", "base.toml", "-o", "run", "-W", "2"} +
                                      set({"model.path=red.Net", "loss_function.path=blue.Error"}),
                                  {path});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json line = metrics("run", "train").back();
  EXPECT_EQ(line["model_code"], 1);
  EXPECT_EQ(line["model_static"], 1);
  EXPECT_EQ(line["loss_code"], 2);
  EXPECT_EQ(line["loss_static"], 42);
}

TEST_F(Teams, DependenciesBesideAPluginAreFoundAndNotListed) {
  const Words list = {"--list-plugins", "--json", "--plugin-path", "blue team"};
  EXPECT_EQ(Json::parse(trainer(list).out)["refused"], Json::array());
  EXPECT_THAT(trainer({"--check-plugin", "blue team/blue.so"}).out, has("ok       libraries"));
  fs::remove("blue team/libdeep.so");
  const Outcome outcome = trainer({"--check-plugin", "blue team/blue.so"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, has("libdeep.so: cannot open", "can lie beside it"));
}

TEST_F(Teams, ALibraryFromElsewhereIsAWarningOfTheCheck) {
  fs::create_directory("private");
  fs::rename("blue team/libdeep.so", "private/libdeep.so");
  const Outcome outcome =
      trainer({"--check-plugin", "blue team/blue.so"}, {"LD_LIBRARY_PATH=private"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              has("warning  libraries  another machine may lack private/libdeep.so\n"));
}

TEST_F(Teams, AConfigCanRequireVersions) {
  write("base.toml", read("base.toml") + "[requires]\nred = '>=2, <3'\nstd = '>=1'\n");
  EXPECT_THAT(
      failure(2, "run", red() + Words{"--plugin-path", "red next"} + set({"model.args.new=1"})),
      has("base.toml:", "requires red >=2, <3, and", "red.so is version 1.2.0",
          "it shadows version 2.0.0", "red next", "no argument \"new\""));
  EXPECT_THAT(failure(2, "run", {}), has("requires red", "no plugin provides the module \"red\""));
  EXPECT_THAT(failure(2, "run", red() + set({"requires.red=1.2"})), has("is not a requirement"));
  EXPECT_THAT(failure(2, "run", red() + set({"requires=3"})), has("requires must be a table"));
  EXPECT_THAT(failure(2, "run", set({"requires.trainer=<1", "requires.probe.extra=>=1"})),
              has("this trainer is version", "a name with dots needs quotes"));
  train("dropped", red() + set({"requires.red=false", "requires.trainer=>=1.0"}));
  train("run", Words{"--plugin-path", "red next"} + red());
  EXPECT_EQ(summary("run")["plugins"]["red"], "2.0.0");
}

TEST_F(Teams, ARunRecordsEachHashAndAResumeWithAnotherSaysSo) {
  train("run", red());
  const std::string first = sha256("red team/red.so");
  EXPECT_EQ(summary("run")["plugin_sha256"]["red"], first);
  EXPECT_EQ(Json::parse(read("run/checkpoints/latest/manifest.json"))["plugin_sha256"]["red"],
            first);
  EXPECT_EQ(train("run", red() + Words{"-R"}).err, "");

  write("red team/red.so", read("red team/red.so") + "another build");
  EXPECT_THAT(train("run", red() + Words{"-R"}).err,
              has("the plugin red was 1.2.0 (sha256 " + first.substr(0, 12) +
                  "), and is now 1.2.0 (sha256 " + sha256("red team/red.so").substr(0, 12)));
  EXPECT_THAT(read("run/logs/rank0.log"), has(first, sha256("red team/red.so")));
}

TEST_F(Teams, RenamingANewLibraryIntoPlaceLeavesARunningJobAlone) {
  const std::string first = sha256("red team/red.so");
  const Words flags = red() + Words{"-W", "2"} + set({"trainer.train.epochs=2"});
  train("undisturbed", flags);
  Process job(
      command(Words{"-C", "base.toml", "-o", "run"} + flags + fault("step = 1, action = 'pause'")));
  ASSERT_TRUE(eventually([] { return fs::exists("run/pause-1"); }));
  fs::rename("red next/red_2.so", "red team/red.so");
  write("go-on", "");
  const Outcome outcome = job.wait();
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(metrics("run", "train").back()["model_code"], 1);
  EXPECT_EQ(largest_difference(weights("run"), weights("undisturbed")), 0);
  EXPECT_EQ(summary("run")["plugin_sha256"]["red"], first);

  EXPECT_THAT(train("run", flags + Words{"-R"} + set({"trainer.train.epochs=3"})).err,
              has("the plugin red was 1.2.0", "is now 2.0.0"));
  EXPECT_EQ(metrics("run", "train").back()["model_code"], 3);
}

}  // namespace
}  // namespace trainer::test

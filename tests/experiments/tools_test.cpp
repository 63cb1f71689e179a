// Against a real browser, a real MLflow server, and Optuna, from tools/env/experiments.yml.

#include <fstream>

#include "core/config/expand_path.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class WithExperimentTools : public EndToEnd {
 protected:
  void SetUp() override {
    if (!core::environment_variable(kVariable)) {
      GTEST_SKIP() << kVariable << " names no Python with MLflow; tools/test --all sets it";
    }
  }

  static Outcome run_python(const fs::path& file, const Words& arguments) {
    const fs::path python = core::environment_variable(kVariable).value_or("");
    const Words variables = {c10::str("PATH=", (build_folder() / "bin").string(), ":",
                                      python.parent_path().string(), ":/usr/bin:/bin"),
                             "PYTHONPATH=" + (source_folder() / "tools/python").string(),
                             "PYTHONDONTWRITEBYTECODE=1", "no_proxy=127.0.0.1,localhost"};
    Outcome outcome =
        Process(surroundings() + variables + Words{python, source_folder() / file} + arguments)
            .wait();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome;
  }

  static Json oracle(const std::string& script, const Words& arguments) {
    return Json::parse(run_python("tests/oracle/" + script, arguments).out);
  }

 private:
  static constexpr const char* kVariable = "TRAINER_EXPERIMENTS_PYTHON";
};

TEST_F(WithExperimentTools, TheReportWorksOfflineAndRunsNoScriptOfARun) {
  const std::string attack =
      "</script><script>window.hit=1</script><img src=missing.png onerror=window.hit=1><a "
      "href=#x>link</a>";
  const Words media = set({"trainer.train.epochs=3", "callbacks.media.path=probe.Reporter"});
  train("runs", media + Words{"--sweep", "optimizer.lr=[0.3, 2e-5, 0.01]"});
  train("runs/<img src=x onerror=window.hit=1><b>bold",
        media + set({"meta.description=" + attack, "metrics.\"<i>x\".path=std.Accuracy"}));
  ASSERT_EQ(trainer({"--compare", "runs", "-o", "page.html"}).status, 0);
  const Json seen = oracle("browser.py", {"report", "page.html"});

  EXPECT_THAT(seen["requests"], ElementsAre("/page.html"));
  EXPECT_THAT(seen["problems"], ElementsAre());
  EXPECT_EQ(seen["hit"], false);
  EXPECT_THAT(
      seen["text"].get<std::string>(),
      has(attack, "validation/<i>x", "train/samples_per_second", "train/data_wait_seconds"));
  EXPECT_THAT(seen["hover"].get<std::string>(), has("<img src=x onerror=window.hit=1><b>bold"));
  EXPECT_EQ(seen["drawn_lines"], 4);
  const std::vector<double> losses = column(metrics("runs/lr=0.3", "train"), "loss");
  using ::testing::DoubleNear;
  EXPECT_THAT(seen["losses"]["lr=0.3"].get<std::vector<double>>(),
              ::testing::Pointwise(DoubleNear(1e-4), losses));
  EXPECT_NEAR(seen["smoothed"]["lr=0.3"][1], ((0.99 * losses[0]) + losses[1]) / 1.99, 1e-4);
  EXPECT_EQ(seen["axis"], "log");
  EXPECT_EQ(seen["zoom_of_other_chart"], Json({2, 5}));
  EXPECT_THAT(seen["ascending"], ElementsAre("2e-05", "0.01", "0.1", "0.3"));
  EXPECT_THAT(seen["descending"], ElementsAre("0.3", "0.1", "0.01", "2e-05"));
  EXPECT_EQ(seen["lines_after_hiding_one"], 3);
  EXPECT_EQ(seen["picture_sizes"],
            Json::parse("[[3,2],[3,2],[3,2],[3,2],[2,2],[2,2],[2,2],[2,2]]"));
  EXPECT_EQ(seen["sound"], Json::parse("[[0, 32767], [16384, 8192], [-32767, 0]]"));

  ASSERT_EQ(trainer({"-C", "hello", "--find-lr", "-o", "lr.html"}).status, 0);
  const Json finder = oracle("browser.py", {"look", "lr.html"});
  EXPECT_EQ(finder["drawn_lines"], 1);
  EXPECT_THAT(finder["problems"], ElementsAre());
}

TEST_F(WithExperimentTools, AReportOfAHundredLongRunsIsQuickAndSmall) {
  train("first", set({"trainer.train.epochs=20"}));
  std::vector<Json> lines = read_lines("first/metrics.jsonl");
  {
    std::ofstream file("long.jsonl");
    for (std::size_t step = 0; step < 100'000; ++step) {
      Json& line = lines[step % lines.size()];
      line["step"] = 50 * (step + 1);
      file << line << '\n';
    }
  }
  for (int number = 0; number < 100; ++number) {
    const fs::path run = c10::str("runs/", number);
    write(run / "config.toml", c10::str("note = ", number, "\n", read("first/config.toml")));
    fs::copy_file("first/summary.json", run / "summary.json");
    fs::create_hard_link("long.jsonl", run / "metrics.jsonl");
  }
  const Outcome outcome = trainer({"--compare", "runs", "-o", "page.html"});
  EXPECT_LT(outcome.seconds, 10) << outcome;
  EXPECT_LT(fs::file_size("page.html"), 10'000'000);
  const Json seen = oracle("browser.py", {"look", "page.html"});
  EXPECT_EQ(seen["drawn_lines"], 20);
  EXPECT_THAT(seen["problems"], ElementsAre());
}

TEST_F(WithExperimentTools, MLflowHasEveryMetricOnceAcrossAnOutageACrashAndAResume) {
  const Json seen = oracle("mlflow_server.py", {});
  ASSERT_EQ(seen["runs"].size(), 3);
  for (const Json& run : seen["runs"]) {
    const std::string folder = run["name"];
    nlohmann::json expected;
    for (const Json& line : read_lines(folder + "/metrics.jsonl")) {
      for (const auto& [name, value] : line.items()) {
        const std::string key = line["phase"].get<std::string>() + "/" + name;
        // A step that is taken again after the crash takes another time.
        if (name != "phase" && name != "step" && name != "samples" && name != "top@1") {
          expected[key].push_back({line["step"].get<int>(), key.find("second") == std::string::npos
                                                                ? value.get<double>()
                                                                : 0});
        }
      }
    }
    EXPECT_TRUE(nlohmann::json(run["metrics"]) == expected) << folder;
    EXPECT_EQ(run["params"]["optimizer.args.lr"], "0.1");
    EXPECT_EQ(run["config"], read(folder + "/config.toml"));
  }
  const Json& run = seen["runs"][0];
  EXPECT_EQ(run["name"], "broken");
  EXPECT_EQ(run["tags"]["team"], "speech");
  EXPECT_EQ(run["tags"]["changed.trainer.train.max_steps"],
            std::to_string(summary("broken")["steps"].get<int>()));
  EXPECT_EQ(run["renamed_steps"], metrics("broken", "validation").size());
  EXPECT_EQ(largest_difference(weights("downloads/broken/model.safetensors"),
                               weights("broken/checkpoints/best")),
            0);
  EXPECT_THAT(seen["statuses"], ElementsAre("RUNNING", "KILLED", "FINISHED", "FAILED", "FINISHED"));
  EXPECT_THAT(read("broken/logs/rank0.log"), has("training goes on", "answers again"));
}

TEST_F(WithExperimentTools, TheOptunaExamplePrunesAndKeepsEachTrialsRun) {
  const Outcome outcome = run_python("tools/python/tune_with_optuna.py", {"tuning", "8"});
  EXPECT_THAT(outcome.err, has("pruned"));
  const Json runs = Json::parse(trainer({"--compare", "tuning", "--json"}).out);
  ASSERT_EQ(runs.size(), 8);
  EXPECT_THAT(
      outcome.out,
      has("best: " + fs::path(runs[0]["run"].get<std::string>()).filename().string() + ","));
  EXPECT_TRUE(std::ranges::any_of(runs, [](const Json& run) {
    return run["status"] == "interrupted" && summary(run["run"].get<std::string>())["epochs"] < 3;
  }));
}

}  // namespace
}  // namespace trainer::test

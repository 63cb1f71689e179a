#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Compare : public WithPython {
 protected:
  static Json compared(const Words& places) {
    const Outcome outcome = trainer(Words{"--json", "--compare"} + places);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return Json::parse(outcome.out);
  }

  static Json data_of(const fs::path& page) {
    const std::string text = read(page);
    const std::size_t start = text.find("id=\"data\">") + 10;
    return Json::parse(text.substr(start, text.find("</script>", start) - start));
  }
};

TEST_F(Compare, RanksRunsAndShowsOnlyTheSettingsThatDiffer) {
  train("runs/loss", {"--sweep", "optimizer.lr=[0.001, 0.3, 0.03]"});
  const Json list = compared({"runs", "runs/loss/lr=0.3/"});
  ASSERT_EQ(list.size(), 3);
  EXPECT_TRUE(std::ranges::is_sorted(column(list, "best")));
  for (const Json& entry : list) {
    const std::string run = entry["run"];
    EXPECT_EQ(entry["best"], summary(run)["best_score"]);
    EXPECT_EQ(entry["status"], "completed");
    EXPECT_EQ(entry["config"],
              Json({{"optimizer.args.lr", std::stod(run.substr(run.find('=') + 1))}}));
  }
  const std::string table = trainer({"--compare", "runs"}).out;
  EXPECT_THAT(table, AllOf(has("best loss", "optimizer.args.lr\n"), Not(has("momentum"))));
  EXPECT_LT(table.find("lr=0.3"), table.find("lr=0.001"));

  train("runs/highest",
        Words{"--sweep", "optimizer.lr=[0.3, 0.001]"} +
            set({"trainer.validation={monitor='loss', save_max_metric_score=true}"}));
  train("runs/a-unscored", set({"validation_dataset=false"}));
  const Json mixed = compared({"runs"});
  ASSERT_EQ(mixed.size(), 6);
  EXPECT_EQ(mixed[0]["run"], list[0]["run"]);
  EXPECT_GT(mixed[3]["best"], mixed[4]["best"]);
  EXPECT_EQ(mixed[5]["best"], Json());
  EXPECT_THAT(trainer({"--compare", "runs"}).err, has("ranked apart", "the highest loss"));
}

TEST_F(Compare, ARunOfTheFirstReleaseDiffersOnlyInWhatWasChanged) {
  const fs::path old = source_folder() / "tests/compat/v1/runs/bundled";
  fs::copy(old, "newer", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  std::string config = read("newer/config.toml");
  config.insert(config.find("[trainer.train]\n") + 16,
                "freeze = []\nmax_seconds = false\nshard_optimizer = true\n");
  write("newer/config.toml", config);
  const Json list = compared({old, "newer", "-o", "page.html"});
  EXPECT_EQ(list[0]["best"], 0.1);
  EXPECT_EQ(list[0]["config"], Json({{"trainer.train.shard_optimizer", false}}));
  EXPECT_EQ(
      data_of("page.html")["runs"][0]["curves"]["train/loss"]["steps"].get<std::vector<double>>(),
      column(metrics(old, "train"), "step"));
}

TEST_F(Compare, TakesLiveAndDamagedRuns) {
  train("runs/damaged");
  write("runs/damaged/summary.json", "{\"status\": ");
  write("runs/damaged/config.toml", "[meta");
  fs::create_directory_symlink("..", "runs/circle");
  const Process live(
      command(Words{"-C", "base.toml", "-o", "runs/live"} + set({"trainer.train.epochs=1000000"})));
  ASSERT_TRUE(eventually([] { return fs::exists("runs/live/checkpoints/best"); }));
  const Outcome outcome = trainer({"--compare", "runs", "-o", "out/page.html"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err,
              has("cannot read runs/damaged/summary.json", "runs/damaged is not ranked"));
  const Json runs = data_of("out/page.html")["runs"];
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0]["status"], "running");
  EXPECT_EQ(runs[1]["curves"]["train/loss"]["steps"], Json({1, 2, 3}));
}

TEST_F(Compare, TextStaysText) {
  const std::string text = "</script><!-- \x1b[2J é";
  train("runs/a\x1b[2J", set({R"(meta.description="</script><!-- \u001b[2J é")"}));
  train("runs/b");
  const Outcome outcome = trainer({"--compare", "runs", "-o", "page.html"});
  EXPECT_THAT(outcome.out, AllOf(has("a\\u001B[2J"), Not(has("\x1b"))));
  EXPECT_EQ(data_of("page.html")["runs"][0]["description"], text);
}

TEST_F(Compare, MistakesAreNamed) {
  fs::create_directory("empty");
  EXPECT_THAT(trainer({"--compare", "absent"}).err, has("absent: there is no such folder"));
  EXPECT_THAT(trainer({"--compare", "empty", "base.toml"}).err, has("found no run in empty"));
  EXPECT_THAT(trainer({"--compare", "empty", "-o", "base.toml"}).err, has("ends in .html"));
}

TEST_F(Compare, TensorBoardsHyperparameterViewHasEachRunsSettings) {
  train("runs", Words{"--sweep", "optimizer.lr=[0.5, 0.25]"} + set({"meta.description=two words"}));
  const Json groups = python("hyperparameters.py", {"runs"});
  ASSERT_EQ(groups.size(), 2);
  const Json& settings = groups.at("lr=0.25/tensorboard")["settings"];
  EXPECT_EQ(settings["optimizer.args.lr"], 0.25);
  EXPECT_EQ(settings["meta.description"], "two words");
  EXPECT_EQ(settings["train_dataset.dataloader.shuffle"], true);
  EXPECT_EQ(settings["trainer.train.freeze"], "[]");
  EXPECT_NEAR(groups.at("lr=0.5/tensorboard")["metrics"]["validation/loss"],
              summary("runs/lr=0.5")["best_score"], 1e-6);
}

}  // namespace
}  // namespace trainer::test

#include <csignal>

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/safetensors.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

class Resume : public EndToEnd {
 protected:
  /// Dropout, augmentation, accumulation and all kinds of state, in 3 epochs of 4 steps.
  static Words eventful(const std::string& world_size) {
    return Words{"-W", world_size} +
           set({"train_dataset.args={ size = 63, noise = 0.1 }",
                "train_dataset.dataloader.global_batch_size=9",
                "model.args={ dropout = 0.3, batch_norm = true, drift = true, tied = true }",
                "model.args.init=random", "optimizer={ path = 'std.AdamW', args.lr = 0.01 }",
                "scheduler={ path = 'std.Warmup', args.steps = 2 }",
                "scheduler.args.then.path=std.Plateau",
                "scheduler.args.then.args={ patience = 0, threshold = 0.9 }",
                "callbacks.ema.path=std.EMA",
                "trainer.train={ epochs = 3, accumulation_steps = 2, log_interval = 3 }"});
  }

  static std::vector<Json> history(const fs::path& run) {
    std::vector<Json> lines = read_lines(run / "metrics.jsonl");
    for (Json& line : lines) {
      line.erase("samples_per_second");
      line.erase("data_wait_seconds");
    }
    return lines;
  }

  static void expect_same(const fs::path& unbroken, const fs::path& resumed) {
    const fs::path folder = unbroken / "checkpoints/latest";
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      const fs::path name = entry.path().lexically_relative(folder);
      EXPECT_TRUE(name.extension() != ".safetensors" ||
                  read(entry) == read(resumed / "checkpoints/latest" / name))
          << name;
    }
    EXPECT_EQ(history(unbroken), history(resumed));
    EXPECT_EQ(summary(resumed)["status"], summary(unbroken)["status"]);
    EXPECT_EQ(fs::read_symlink(resumed / "checkpoints/best"),
              fs::read_symlink(unbroken / "checkpoints/best"));
  }

  static void flip_byte(const fs::path& file, std::size_t from_end) {
    std::string bytes = read(file);
    bytes.at(bytes.size() - from_end) ^= 1;
    write(file, bytes);
  }
};

TEST_F(Resume, IsBitForBitAfterASignalAnywhere) {
  for (const std::string world_size : {"1", "3"}) {
    train("unbroken" + world_size, eventful(world_size));
    // Inside the second epoch, at its end, while it is being validated, and at the very last step.
    for (const std::string when :
         {"step = 5", "step = 7", "step = 8", "step = 8, at = 'validation'", "step = 12"}) {
      SCOPED_TRACE(c10::str(world_size, " ranks, ", when));
      fs::remove_all("run");
      failure(128 + SIGTERM, "run", eventful(world_size) + fault("action = 'sigterm', " + when));
      EXPECT_EQ(summary("run")["status"], "interrupted");
      train("run", eventful(world_size) + Words{"-R"});
      expect_same("unbroken" + world_size, "run");
    }
  }
}

TEST_F(Resume, IsBitForBitAfterAKillAndShowsNoStepTwice) {
  train("unbroken", eventful("2"));
  failure(1, "run", eventful("2") + fault("rank = 1, step = 7, action = 'kill'"));
  EXPECT_EQ(metrics("run", "train").back()["step"], 6);
  EXPECT_THAT(train("run", eventful("2") + Words{"-R"}).out,
              has("resuming from run/checkpoints/step-4"));
  expect_same("unbroken", "run");
  EXPECT_EQ(read_lines("run/logs/dropped-metrics.jsonl").size(), 1);
}

TEST_F(Resume, RestartsByItselfAsOftenAsAllowed) {
  train("unbroken", eventful("2"));
  const Words faults = fault("rank = 1, step = 2, action = 'segv', once = true") +
                       fault("rank = 0, step = 9, action = 'throw', once = true", "second");
  EXPECT_THAT(train("run", eventful("2") + faults + Words{"--max-restarts", "2"}).err,
              has("rank 1 died", "restart 1 of 2", "the probe struck", "restart 2 of 2"));
  expect_same("unbroken", "run");
  EXPECT_THAT(failure(1, "short", eventful("2") + faults + Words{"--max-restarts", "1"}),
              has("restart 1 of 1"));
}

TEST_F(Resume, BothOptimizersOfAGanGoOn) {
  const Words flags = gan() + Words{"-W", "2"} + set({"train_dataset.args.size=80"});
  train("unbroken", flags);
  EXPECT_EQ(summary("unbroken")["steps"], 10);
  failure(128 + SIGTERM, "run", flags + fault("step = 4, action = 'sigterm'"));
  train("run", flags + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("unbroken"), weights("run")), 0);
}

TEST_F(Resume, AtAnotherWorldSizeSeesEachRemainingSampleOnce) {
  const Words flags =
      set({"train_dataset.args.size=40", "train_dataset.dataloader.global_batch_size=6",
           "model.args.record=true"});
  train("unbroken", flags);
  for (const std::string world_size : {"1", "3"}) {
    failure(128 + SIGTERM, world_size,
            flags + Words{"-W", "2"} + fault("step = 2, action = 'sigterm'"));
    EXPECT_THAT(train(world_size, flags + Words{"-R", "-W", world_size}).err,
                has("the world size was 2"));
    std::vector<double> seen;
    for (const auto& entry : fs::directory_iterator(world_size)) {
      if (entry.path().filename().string().starts_with("seen-")) {
        std::ranges::copy(column(read_lines(entry), "index"), std::back_inserter(seen));
      }
    }
    EXPECT_THAT(seen, ::testing::UnorderedElementsAreArray(
                          column(read_lines("unbroken/seen-0.jsonl"), "index")));
    EXPECT_LT(largest_difference(weights("unbroken"), weights(world_size)), 1e-6);
  }
}

TEST_F(Resume, WithAnotherBatchSizeFinishesTheEpoch) {
  train("run", set({"trainer.train.max_steps=1"}));
  train("run", Words{"-R"} + set({"train_dataset.dataloader.global_batch_size=5"}));
  EXPECT_THAT(column(metrics("run", "train"), "samples"), ElementsAre(8, 13, 18, 23, 24));
}

TEST_F(Resume, AScheduleOverTheWholeRunKeepsItsPlaceAtAnotherBatchSize) {
  for (const std::string unit : {"step", "epoch"}) {
    const Words flags = set({"trainer.train.epochs=4",
                             "scheduler={ path = 'std.Cosine', args.unit = '" + unit + "' }"});
    failure(128 + SIGTERM, unit, flags + fault("step = 6, action = 'sigterm'"));
    train(unit, flags + Words{"-R"} + set({"train_dataset.dataloader.global_batch_size=2"}));
    const auto rates = column(metrics(unit, "train"), "lr");
    EXPECT_NEAR(rates.at(6), 0.05, 1e-12);
    EXPECT_NEAR(rates.at(18), 0.05 * (1 - std::sqrt(0.5)), 1e-12);
  }
}

TEST_F(Resume, KeepsAStopThatWasRequestedJustBeforeTheCheckpoint) {
  const Words flags = Words{"-W", "2"} + set({"trainer.train.save_checkpoint_steps=1"});
  const Words faults = fault("rank = 1, step = 1, action = 'stop'") +
                       fault("step = 1, at = 'validation', action = 'kill', once = true", "kill");
  failure(1, "run", flags + faults);
  train("run", flags + faults + Words{"-R"});
  EXPECT_EQ(summary("run")["steps"], 1);
  EXPECT_EQ(summary("run")["status"], "stopped");
}

TEST_F(Resume, ForgetsScoresThatMeasuredSomethingElse) {
  const Words flags = set({"train_dataset.args.target=real", "validation_dataset.args.target=real",
                           "callbacks.stop={ path = 'std.EarlyStopping', args.patience = 1 }"});
  train("run", flags + set({"loss_function={ path = 'std.huber_loss', args.delta = 0.01 }"}));
  EXPECT_THAT(train("run", flags + Words{"-R"} +
                               set({"loss_function.path=std.mse_loss", "trainer.train.epochs=3"}))
                  .err,
              has("chosen afresh"));
  EXPECT_EQ(summary("run")["best_step"], 9);
}

TEST_F(Resume, ExtendsARunThatEndedInsideAnEpoch) {
  train("unbroken", eventful("1"));
  train("run", eventful("1") + set({"trainer.train.max_steps=6"}));
  train("run", eventful("1") + Words{"-R"});
  EXPECT_EQ(largest_difference(weights("unbroken"), weights("run")), 0);
}

TEST_F(Resume, ARunsOwnConfigMeansThatRun) {
  train("run");
  const Outcome outcome =
      trainer(Words{"-C", "run/config.toml", "-R"} + set({"trainer.train.epochs=2"}),
              {"OMP_NUM_THREADS=2"});
  EXPECT_THAT(outcome.err, has("with 1 thread each", "with 2 threads each"));
  EXPECT_EQ(summary("run")["steps"], 6);
}

TEST_F(Resume, NeverStartsOverWhenCheckpointsHaveGoneMissing) {
  train("run");
  fs::rename("run/checkpoints", "archive");
  EXPECT_THAT(failure(2, "run", {"-R"}), has("no longer in run/checkpoints"));
}

TEST_F(Resume, RefusesWeightsThatTheModelCannotHold) {
  const Words flags = set({"model.args.tied=true"});
  train("run", flags);
  // As if another build of the model had saved them.
  const core::Checkpoint checkpoint("run/checkpoints/latest");
  core::TensorMap tensors = checkpoint.tensors(core::kWeightsFile);
  tensors["first.bias"] = tensors["first.bias"].to(at::kLong);
  tensors["first.weight"] = tensors["first.weight"].t().contiguous();
  tensors["shared_again.weight"] += 1;
  tensors["other.bias"] = tensors.extract("last.bias").mapped();
  std::string bytes;
  core::write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
  core::Manifest manifest = checkpoint.manifest();
  manifest.files[core::kWeightsFile] = core::Checksum::of(bytes);
  write(checkpoint.folder() / core::kWeightsFile, bytes);
  write(checkpoint.folder() / core::kManifestFile, core::to_text(manifest));

  EXPECT_THAT(failure(2, "run", flags + Words{"-R"}),
              has("the model no longer fits the checkpoint", "first.bias is of the type Long",
                  "first.weight is [4, 8] in the file and [8, 4] in the model",
                  "shared_again.weight is tied to shared.weight",
                  "last.bias is missing from the file", "other.bias is missing from the model"));
}

TEST_F(Resume, KeepsTheBestScoreThePatienceAndTheAverage) {
  const Words flags =
      set({"metrics.score.path=probe.Scripted", "script.scores=[0.9, 0.5, 0.6, 0.7, 1.0]",
           "trainer.validation.save_max_metric_score=true", "trainer.train.epochs=5",
           "callbacks.stop={ path = 'std.EarlyStopping', args.patience = 3 }",
           "callbacks.ema.path=std.EMA"});
  train("unbroken", flags);
  failure(1, "run", flags + fault("step = 7, action = 'kill'"));
  train("run", flags + Words{"-R"});
  expect_same("unbroken", "run");
  EXPECT_DOUBLE_EQ(summary("run")["best_score"], 0.9);
  EXPECT_EQ(summary("run")["status"], "stopped");
  EXPECT_THAT(checkpoints("run"), ElementsAre("best", "latest", "step-12", "step-3", "step-9"));

  train("run", flags + Words{"-R"});
  EXPECT_EQ(summary("run")["steps"], 12);
  train("run", flags + Words{"-R"} + set({"callbacks.stop.args.patience=9"}));
  EXPECT_EQ(summary("run")["best_step"], 15);
}

TEST_F(Resume, ExtendsAFinishedRunAndOtherwiseLeavesItAlone) {
  train("unbroken", eventful("1"));
  train("run", eventful("1") + set({"trainer.train.epochs=1"}));
  EXPECT_THAT(train("run", eventful("1") + Words{"-R"}).err,
              has("trainer.train.epochs was 1, and is now 3"));
  expect_same("unbroken", "run");
  train("run", eventful("1") + Words{"-R"});
  expect_same("unbroken", "run");
}

TEST_F(Resume, NamesADamagedCheckpointAndUsesTheOneBefore) {
  train("unbroken", eventful("1"));
  const std::map<std::string, std::function<void(const fs::path&)>> damages = {
      {"model.safetensors", [](const fs::path& file) { flip_byte(file, 1); }},
      {"manifest.json", [](const fs::path& file) { flip_byte(file, 50); }},
      {"state/optimizer.safetensors", [](const fs::path& file) { fs::resize_file(file, 100); }},
      {"state/callbacks.ema.safetensors", [](const fs::path& file) { fs::remove(file); }}};
  for (const auto& [file, damage] : damages) {
    fs::remove_all("run");
    fs::copy("unbroken", "run", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    damage(fs::path("run/checkpoints/step-12") / file);
    const Outcome outcome = train("run", eventful("1") + Words{"-R"});
    EXPECT_THAT(outcome.err, has("run/checkpoints/step-12 is damaged",
                                 file == "manifest.json" ? "manifest" : file));
    EXPECT_THAT(outcome.out, has("resuming from run/checkpoints/step-8"));
    expect_same("unbroken", "run");
    EXPECT_TRUE(fs::exists("run/checkpoints/step-12.damaged"));
  }
}

TEST_F(Resume, RefusesWhenNoCheckpointCanBeUsedAndChangesNothing) {
  EXPECT_THAT(failure(2, "absent", {"-R"}), has("absent holds no run to resume"));
  train("run");
  const std::string lines = read("run/metrics.jsonl");
  flip_byte("run/checkpoints/step-3/model.safetensors", 1);
  EXPECT_THAT(failure(2, "run", {"-R"}), has("every checkpoint in run/checkpoints is damaged"));
  write("run/checkpoints/step-3/manifest.json", R"({"format_version": 2})");
  EXPECT_THAT(failure(2, "run", {"-R"}), has("format version 2", "newer trainer"));
  EXPECT_EQ(read("run/metrics.jsonl"), lines);
  EXPECT_THAT(checkpoints("run"), ElementsAre("best", "latest", "step-3"));
}

TEST_F(Resume, RefusesAConfigThatNoLongerFitsWithTheDifference) {
  train("run");
  const std::string config = read("run/config.toml");
  EXPECT_THAT(failure(2, "run",
                      Words{"-R"} + set({"model.args.hidden_size=9", "meta.seed=4",
                                         "optimizer.path=std.Adam", "train_dataset.args.size=25"})),
              has("model.args.hidden_size was 8, and is now 9", "meta.seed was 0, and is now 4",
                  "optimizer.path was \"std.SGD\", and is now \"std.Adam\"",
                  "had 24 samples, and now has 25"));
  EXPECT_EQ(read("run/config.toml"), config);
  EXPECT_EQ(summary("run")["status"], "completed");
  train("run", Words{"-R"} + set({"optimizer.args.lr=0.5", "trainer.train.epochs=2"}));
  EXPECT_EQ(metrics("run", "train").back()["lr"], 0.5);
}

TEST_F(Resume, BeforeTheFirstCheckpointStartsFromThePreloadedWeightsAgain) {
  train("source");
  train("unbroken", {"-P", "source"});
  failure(1, "run", Words{"-P", "source"} + fault("step = 2, action = 'kill'"));
  EXPECT_THAT(train("run", {"-R"}).err, has("no checkpoint yet"));
  expect_same("unbroken", "run");
}

TEST_F(Resume, WorksInACopyOfTheRunFolderWithoutItsLinks) {
  train("unbroken", eventful("1"));
  train("first", eventful("1") + set({"trainer.train.epochs=2"}));
  fs::copy("first", "copy", fs::copy_options::recursive);
  fs::remove_all("first");
  train("copy", eventful("1") + Words{"-R"});
  expect_same("unbroken", "copy");
}

}  // namespace
}  // namespace trainer::test

#include <csignal>

#include "core/checkpoint/safetensors.h"
#include "tests/train/tiny_run.h"
#include "tools/common/prediction.h"
#include "tools/common/weights/preload.h"

namespace trainer::test {
namespace {

using core::Session;
using Status = Session::Outcome::Status;
using SessionTest = Sandbox;

/// SGD by hand, where each entry of `batches` holds the x of one step's points.
double by_hand(const std::vector<std::vector<double>>& batches) {
  double w = 0;
  for (const auto& batch : batches) {
    double gradient = 0;
    for (const double x : batch) {
      gradient += 2 * (w - 2) * x * x / static_cast<double>(batch.size());
    }
    w -= 0.01 * gradient;
  }
  return w;
}

/// Trains into the folder "run". `at_step_end` runs after each step.
Session::Outcome fit_in_folder(
    TinyRun& run, Session& session, const std::function<void()>& at_step_end = [] {}) {
  session.components().subscribe(Event::kStepEnd, run.rank.label("test"), at_step_end);
  fs::create_directories("run/logs");
  session.resume();
  session.open_run_folder();
  return session.fit();
}

TEST_F(SessionTest, EachStepIsOneUpdateAndMovesTheState) {
  TinyRun run;
  Session session(run.rank, run.interrupts);
  session.start();
  session.step();
  EXPECT_NEAR(weight_of(session), by_hand({{1, 2}}), 1e-6);
  EXPECT_NEAR(session.latest_loss(), (4 + 16) / 2.0, 1e-6);
  EXPECT_EQ(session.state().offset, 2);
  session.step();
  session.step();
  EXPECT_NEAR(weight_of(session), by_hand({{1, 2}, {3, 4}, {5, 6}}), 1e-6);
  EXPECT_EQ(session.state().step, 3);
  EXPECT_EQ(session.state().epoch, 1);
  EXPECT_EQ(session.state().offset, 0);
  EXPECT_EQ(session.state().samples, 6);
  EXPECT_TRUE(fs::is_empty("."));
}

TEST_F(SessionTest, AccumulationWeighsEverySampleAlike) {
  TinyRun run({"trainer.train.accumulation_steps=2", "train_dataset.args.size=7"});
  Session session(run.rank, run.interrupts);
  session.fit();
  EXPECT_NEAR(weight_of(session), by_hand({{1, 2, 3, 4}, {5, 6, 7}}), 1e-6);
}

TEST_F(SessionTest, ValidationScoresEachSampleOnce) {
  TinyRun run({"validation_dataset.dataloader.batch_size=4"});
  Session session(run.rank, run.interrupts);
  session.start();
  EXPECT_EQ(session.evaluate(/*max_batches=*/1).value().samples, 4);
  EXPECT_FALSE(session.scores().best());
  const core::Evaluation whole = session.validate().value();
  EXPECT_EQ(whole.samples, 6);
  EXPECT_NEAR(whole.scores.at("loss"), 4 * 91 / 6.0, 1e-4);
  EXPECT_TRUE(session.scores().is_best(0));
  run.interrupts.stop = SIGINT;
  EXPECT_FALSE(session.evaluate());
}

TEST_F(SessionTest, FitFiresEventsInOrderAndSavesBeforeItsFirstValidation) {
  TinyRun run({"train_dataset.args.size=4", "trainer.train.max_steps=3"});
  std::string events;
  Session session(run.rank, run.interrupts, {.output = core::RunFolder("run")});
  record_events(session, events);
  EXPECT_EQ(fit_in_folder(run, session).status, Status::kCompleted);
  EXPECT_EQ(events,
            "start epoch( step( ) step( ) )epoch save val( )val scored save "
            "epoch( step( ) save val( )val scored save end");
  EXPECT_THAT(read("run/summary.json"), has(R"("status": "completed")", R"("best_step": 3)"));
}

TEST_F(SessionTest, AnInterruptedRunResumesBitForBit) {
  const std::vector<std::string> keys = {"trainer.train.epochs=3", "optimizer.args.momentum=0.5",
                                         "train_dataset.dataloader.shuffle=true"};
  TinyRun run(keys);
  Session unbroken(run.rank, run.interrupts);
  unbroken.fit();

  Session first(run.rank, run.interrupts, {.output = core::RunFolder("run")});
  const auto outcome = fit_in_folder(
      run, first, [&] { run.interrupts.stop = first.state().step == 4 ? SIGTERM : 0; });
  EXPECT_EQ(outcome.status, Status::kInterrupted);
  EXPECT_EQ(outcome.interrupt, SIGTERM);
  EXPECT_EQ(first.state().step, 4);

  run.interrupts.stop = 0;
  Session second(run.rank, run.interrupts,
                 {.output = core::RunFolder("run"), .resume_from = core::RunFolder("run")});
  fit_in_folder(run, second);
  EXPECT_EQ(second.throughput().steps, 5);
  EXPECT_EQ(weight_of(second), weight_of(unbroken));
}

TEST_F(SessionTest, AStateDictIsACopyThatAnotherSessionGoesOnFrom) {
  TinyRun run({"optimizer.args.momentum=0.5"});
  Session first(run.rank, run.interrupts);
  first.start();
  first.step();
  const core::SessionState state = first.state_dict();
  first.step();

  Session second(run.rank, run.interrupts);
  second.load_state_dict(state);
  second.start();
  second.step();
  EXPECT_EQ(weight_of(second), weight_of(first));
}

TEST_F(SessionTest, PreloadedWeightsServeAPrediction) {
  const auto save = [](const fs::path& file, const core::TensorMap& tensors) {
    std::string bytes;
    core::write_safetensors(tensors, [&](std::string_view piece) { bytes += piece; });
    write(file, bytes);
  };
  save("weights.safetensors", {{"module.w", at::scalar_tensor(3, at::kFloat)}});
  save("input.safetensors", {{"x", at::full({1}, 5.0)}});
  TinyRun run({"meta.preloaded_model_path=weights.safetensors"});
  Session session(run.rank, run.interrupts, {.stage = core::Stage::kPredict});
  cli::load_or_preload(session);
  EXPECT_TRUE(
      cli::predict_file(session, {.input = "input.safetensors", .output_stem = "out/result"}));
  EXPECT_EQ(read("out/result.txt"), "15");
  EXPECT_FALSE(
      cli::predict_file(session, {.input = write("notes.md", "text"), .output_stem = "out/notes"}));
}

TEST_F(SessionTest, AStepThatIsNotFiniteChangesNothing) {
  TinyRun stops({"train_dataset.args.nan_at=3"});
  Session stopped(stops.rank, stops.interrupts);
  EXPECT_THAT(error_of([&] { stopped.fit(); }), has("step 2: the loss is not finite", "sample 3"));
  EXPECT_NEAR(weight_of(stopped), by_hand({{1, 2}}), 1e-6);

  TinyRun skips({"train_dataset.args.nan_at=3", "trainer.train.on_non_finite=skip"});
  Session skipped(skips.rank, skips.interrupts);
  skipped.fit();
  EXPECT_EQ(skipped.state().skipped_steps, 1);
  EXPECT_NEAR(weight_of(skipped), by_hand({{1, 2}, {5, 6}}), 1e-6);
  EXPECT_THAT(skips.warnings, ElementsAre(has("the update was skipped")));
}

TEST_F(SessionTest, TwoRanksTakeTheStepsOfOneEvenIfOneHasNoSample) {
  on_ranks(2, [](const core::Group& group) {
    TinyRun run({"train_dataset.args.size=5"}, group);
    Session session(run.rank, run.interrupts);
    session.fit();
    EXPECT_NEAR(weight_of(session), by_hand({{1, 2}, {3, 4}, {5}}), 1e-6);
  });
}

TEST_F(SessionTest, AnInterruptOfOneRankStopsAllAtTheSameStep) {
  on_ranks(2, [](const core::Group& group) {
    TinyRun run({"train_dataset.args.size=20"}, group);
    Session session(run.rank, run.interrupts);
    run.interrupts.stop = group.rank() == 1 ? SIGTERM : 0;
    EXPECT_EQ(session.fit().interrupt, SIGTERM);
    EXPECT_EQ(session.state().step, 1);
  });
}

/// The weight after four epochs on two ranks, with all that an update can involve.
double train_with_everything(at::ScalarType precision, bool asynchronous) {
  std::atomic<double> weight = 0;
  on_ranks(2, [&](const core::Group& group) {
    TinyRun run({"train_dataset.args={ size = 9, nan_at = 2 }", "optimizer.args.momentum=0.9",
                 "trainer.train={ accumulation_steps = 2, clip_grad_norm_value = 0.3 }",
                 "trainer.train={ on_non_finite = 'skip', initial_loss_scale = 1e6, epochs = 4 }"},
                group);
    run.rank.runtime = {.precision = precision, .asynchronous = asynchronous};
    Session session(run.rank, run.interrupts);
    session.fit();
    EXPECT_EQ(session.state().skipped_steps, 4);
    weight = weight_of(session);
  });
  return weight;
}

TEST_F(SessionTest, NumbersKeptInTensorsAsOnAGpuTakeTheSameSteps) {
  for (const auto precision : {at::kFloat, at::kHalf}) {
    const double expected = train_with_everything(precision, /*asynchronous=*/false);
    EXPECT_GT(expected, 0.01);
    EXPECT_NEAR(train_with_everything(precision, /*asynchronous=*/true), expected, 1e-6);
  }
}

TEST_F(SessionTest, AnAsynchronousDeviceIsReadOneStepLateAfterTheFirst) {
  TinyRun run;
  run.rank.runtime.asynchronous = true;
  Session session(run.rank, run.interrupts);
  session.start();
  session.step();
  EXPECT_NEAR(session.latest_loss(), 10, 1e-6);
  session.step();
  EXPECT_NEAR(session.latest_loss(), 10, 1e-6);
  session.wait_for_step();
  // w is now 0.1, and the points are 3 and 4.
  EXPECT_NEAR(session.latest_loss(), 1.9 * 1.9 * 12.5, 1e-4);
}

TEST_F(SessionTest, AViewThatOneRankCannotTakeEndsAllBeforeAnythingIsSaved) {
  fs::create_directories("run/logs");
  on_ranks(1, [](const core::Group& group) {
    TinyRun run({"model.path=tiny.Viewer", "trainer.train.save_checkpoint_steps=1"}, group);
    Session session(run.rank, run.interrupts, {.output = core::RunFolder("run")});
    session.open_run_folder();
    EXPECT_THROW(session.fit(), core::ChannelsLastConflict);
  });
  EXPECT_TRUE(fs::exists("run/checkpoints/step-1"));
  EXPECT_FALSE(fs::exists("run/checkpoints/step-2"));

  on_ranks(2, [](const core::Group& group) {
    TinyRun run({"model.path=tiny.Viewer"}, group);
    Session session(run.rank, run.interrupts);
    EXPECT_THROW(session.fit(), core::ChannelsLastConflict);
    // A shape that no layout allows stays LibTorch's own error.
    EXPECT_THROW(at::zeros({3}).view({2}), c10::Error);
    group.barrier();
  });
  EXPECT_THROW(at::zeros({2, 3}).t().view(-1), c10::Error);
}

TEST_F(SessionTest, TheMonitorHearsWhichComponentIsRunning) {
  struct Recorder : core::RankMonitor {
    const char* set_activity(const char* name) override { return std::exchange(current, name); }
    const char* current = "";
  } monitor;
  TinyRun run({"train_dataset.dataloader.num_workers=0"});
  const core::RankContext rank{.config = run.config,
                               .find_component = run.rank.find_component,
                               .plugins = {},
                               .group = TinyRun::one_rank(),
                               .log = run.log,
                               .monitor = monitor,
                               .runtime = {}};
  Session session(rank, run.interrupts);
  std::string seen;
  session.components().models.weights().front().second.register_hook(
      [&](const at::Tensor& /*gradient*/) { seen = monitor.current; });
  session.start();
  session.step();
  EXPECT_EQ(seen, "the backward pass for [optimizer] tiny.Sgd");
  EXPECT_STREQ(monitor.current, "");
}

}  // namespace
}  // namespace trainer::test

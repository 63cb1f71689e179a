#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>
#include <trainer/plugin.h>
#include <trainer/session.h>

#include <csignal>

#include "core/config/expand_path.h"
#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

/// y = w x, with noise in training if the batch has "noise".
class Line : public Model {
 public:
  Batch forward(const Batch& batch) override {
    const at::Tensor noise =
        batch.contains("noise") && is_training() ? at::randn_like(batch["noise"]) : at::zeros({});
    return {{"output", (w_ * batch["input"]) + noise}};
  }

 private:
  at::Tensor w_ = register_parameter("w", at::zeros({}));
};

class Library : public EndToEnd {
 protected:
  SessionOptions line() {
    SessionOptions options = SessionOptions::from_text(R"(
        meta.device = "cpu"
        model.path = "own.Line"
        loss_function.path = "std.mse_loss"
        optimizer = { path = "std.SGD", args.lr = 0.01 })");
    prepare(options);
    return options;
  }

  SessionOptions& prepare(SessionOptions& options) {
    return options
        .add_components("own",
                        [](Registry& registry) { registry.add<Line>("Line", "One weight."); })
        .on_message(
            [this](bool is_warning, std::string_view text) { warnings += is_warning ? text : ""; });
  }

  static SessionOptions base() {
    SessionOptions options = SessionOptions::from_file("base.toml");
    options.set("meta.device=cpu")
        .set("meta.plugin_path=['" + (build_folder() / "tests/probe").string() + "']");
    return options;
  }

  /// The points (1, 2), (2, 4) and (3, 6).
  static Batch points(bool noisy = false) {
    const at::Tensor x = at::arange(1, 4, at::kFloat);
    return {{"input", x}, {"target", 2 * x}, {noisy ? "noise" : "unused", x}};
  }

  static double weight(Session& session) {
    return session.model().parameters().front().item<double>();
  }

  std::string warnings;
};

TEST_F(Library, StepsAsGradientDescentDoesWithAnyAccumulation) {
  for (const char* parts : {"1", "2", "5"}) {
    Session session(line().set(std::string("trainer.train.accumulation_steps=") + parts));
    // The mean of x squared is 14 / 3.
    double w = 0;
    for (int step = 0; step < 3; ++step) {
      const c10::InferenceMode simulating;
      EXPECT_NEAR(session.step(points()), (w - 2) * (w - 2) * 14 / 3, 1e-4);
      w -= 0.01 * 2 * (w - 2) * 14 / 3;
    }
    EXPECT_NEAR(weight(session), w, 1e-6);
    const at::Tensor output = session.predict(points(/*noisy=*/true))["output"];
    EXPECT_NEAR(output[2].item<double>(), 3 * w, 1e-6);
    EXPECT_FALSE(output.requires_grad());
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
}

TEST_F(Library, ResumesExactlyAndOpensTheRunToPredict) {
  const auto run_to = [&](const char* folder, std::int64_t steps) {
    Session session(
        line().set("optimizer.args.momentum=0.9").run_folder(folder).resume_if_exists());
    while (session.steps() < steps) {
      session.step(points(/*noisy=*/true));
    }
    session.finish();
    EXPECT_THAT(error_of([&] { session.step(points()); }), has("has finished"));
    EXPECT_EQ(
        Session(line().set("optimizer.args.momentum=0.9").run_folder(folder).resume_if_exists())
            .steps(),
        steps);
    return weight(session);
  };
  const double whole = run_to("whole", 7);
  run_to("broken", 3);
  EXPECT_EQ(run_to("broken", 7), whole);
  EXPECT_EQ(summary("broken")["status"], "completed");
  EXPECT_EQ(summary("broken")["samples"], 21);
  EXPECT_THAT(column(metrics("broken", "train"), "step"), ElementsAre(3, 7));
  EXPECT_EQ(warnings, "");
  EXPECT_THAT(error_of([&] { const Session again(line().run_folder("whole")); }),
              has("resume_if_exists()"));

  SessionOptions options = SessionOptions::from_run("whole");
  Session opened(prepare(options));
  EXPECT_EQ(opened.predict(points())["output"][0].item<double>(), whole);
  EXPECT_THAT(error_of([&] { opened.step(points()); }), has("from_run()"));
}

TEST_F(Library, FitsAsTheProgramDoes) {
  train("program", set({"trainer.train.epochs=2"}));
  Session session(base().set("trainer.train.epochs=2").run_folder("library"));
  EXPECT_THAT(error_of([&] { session.step(points()); }), has("call fit()"));
  EXPECT_GT(session.validate().at("loss"), 0);
  session.fit();
  EXPECT_TRUE(session.should_stop());
  EXPECT_LT(largest_difference(weights("program"), weights("library")), 1e-6);
  EXPECT_EQ(summary("library")["status"], "completed");
  EXPECT_EQ(trainer({"--export", "library", "-o", "model.torchscript"}).status, 0);
}

TEST_F(Library, StopsAtTheLimitOrOnRequestWithACheckpoint) {
  Session limited(line().set("trainer.train.max_steps=2").run_folder("limited"));
  Session asked(line().run_folder("asked"));
  EXPECT_THAT(error_of([&] { const Session rival(line().run_folder("asked").resume_if_exists()); }),
              has("in use"));
  asked.step(points());
  asked.interrupt();
  for (Session* session : {&limited, &asked}) {
    while (!session->should_stop()) {
      session->step(points());
    }
    EXPECT_EQ(session->steps(), 2);
    EXPECT_THAT(error_of([&] { session->step(points()); }), has("should_stop()"));
    session->finish();
  }
  EXPECT_EQ(summary("asked")["status"], "interrupted");
  EXPECT_EQ(largest_difference(weights("limited"), weights("asked")), 0);

  Session(line().run_folder("dropped")).step(points());
  EXPECT_THAT(warnings, has("not saved"));
  EXPECT_EQ(summary("dropped")["status"], "interrupted");
}

TEST_F(Library, ThrowsAndStaysUsable) {
  EXPECT_THAT(error_of([&] { const Session session(line().set("model.path=own.Lime")); }),
              has("did you mean \"own.Line\""));
  EXPECT_THAT(
      error_of([&] { const Session session(line().set("optimizer.args.rl=1").set("meta.sed=1")); }),
      AllOf(has("\"rl\"", "\"sed\""), Not(has("\x1e"))));
  Session session(line());
  EXPECT_THAT(
      error_of([&] { session.step({{"input", at::ones({2})}, {"target", at::ones({3})}}); }),
      has("first dimension"));
  EXPECT_THAT(error_of([&] { session.save(); }), has("run_folder()"));
  EXPECT_THAT(error_of([&] { session.fit(); }), has("[train_dataset]"));
  EXPECT_EQ(session.steps(), 0);
  EXPECT_EQ(weight(session), 0);
  EXPECT_NEAR(session.step(points()), 4.0 * 14 / 3, 1e-4);
}

TEST_F(Library, SavesNothingOfAStepThatFailed) {
  const Batch bad = {{"input", at::ones({1}) * NAN}, {"target", at::ones({1})}};
  {
    Session session(line().run_folder("run"));
    session.step(points());
    session.save();
    EXPECT_THAT(error_of([&] { session.step(bad); }), has("the loss is not finite"));
    EXPECT_THAT(error_of([&] { session.finish(); }), has("make a new one"));
  }
  EXPECT_EQ(summary("run")["status"], "failed");
  Session session(
      line().set("trainer.train.on_non_finite=skip").run_folder("run").resume_if_exists());
  EXPECT_EQ(session.steps(), 1);
  EXPECT_TRUE(std::isnan(session.step(bad)));
  EXPECT_LT(session.step(points()), 4.0 * 14 / 3);
}

// The test starts itself twice, as torchrun would.
TEST_F(Library, RanksMayGiveBatchesOfAnySize) {
  if (const auto url = core::environment_variable("TEST_URL")) {
    Session session(line().join_job(*url));
    ASSERT_EQ(session.world_size(), 2);
    double w = 0;
    for (const std::int64_t split : {1, 0, 3}) {
      const at::Tensor x = session.rank() == 0 ? points()["input"].slice(0, 0, split)
                                               : points()["input"].slice(0, split);
      EXPECT_NEAR(session.step({{"input", x}, {"target", 2 * x}}), (w - 2) * (w - 2) * 14 / 3,
                  1e-4);
      w -= 0.01 * 2 * (w - 2) * 14 / 3;
    }
    EXPECT_NEAR(weight(session), w, 1e-6);
    session.finish();
    return;
  }
  const auto command = [](const char* rank) {
    return Words{rank, "WORLD_SIZE=2", "TEST_URL=file://" + fs::absolute("meeting").string(),
                 fs::read_symlink("/proc/self/exe"),
                 "--gtest_filter=Library.RanksMayGiveBatchesOfAnySize"};
  };
  Process first(command("RANK=0"));
  Process second(command("RANK=1"));
  for (const Outcome& outcome : {first.wait(), second.wait()}) {
    EXPECT_THAT(outcome.out, has("PASSED  ] 1 test")) << outcome;
    EXPECT_EQ(outcome.status, 0);
  }
}

TEST_F(Library, LeavesTheProcessAlone) {
  const auto facts = [] {
    std::string text = c10::str(at::get_num_threads(), " ", c10::GetCPUAllocator(), " ",
                                at::globalContext().benchmarkCuDNN(), " ",
                                (at::full({1}, 1e-40F) * 2).item<float>());
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action{};
      ::sigaction(signal, nullptr, &action);
      text += c10::str(" ", reinterpret_cast<void*>(action.sa_handler));
    }
    return text;
  };
  at::set_num_threads(3);
  const std::string before = facts();
  at::manual_seed(5);
  const at::Tensor expected = at::rand({3});
  at::manual_seed(5);
  Session session(base().run_folder("run"));
  session.fit();
  EXPECT_TRUE(at::rand({3}).equal(expected));
  EXPECT_EQ(facts(), before);
}

}  // namespace
}  // namespace trainer::test

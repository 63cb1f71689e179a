// meta.cuda_graphs, on the simulated device. The same run without graphs is the oracle.

#include "tests/simulated/fixture.h"

namespace trainer::test {
namespace {

class Graphs : public WithSimulatedGpu {
 protected:
  /// Returns the output of the run with graphs.
  static std::string expect_as_without(const std::string& folder, const Words& flags) {
    simulate(folder + "-eager", flags);
    const Outcome outcome = simulate(folder, flags + set({"meta.cuda_graphs=true"}));
    EXPECT_EQ(largest_difference(weights(folder), weights(folder + "-eager")), 0) << folder;
    EXPECT_EQ(column(metrics(folder, "train"), "loss"),
              column(metrics(folder + "-eager", "train"), "loss"));
    return outcome.out + outcome.err;
  }

  static std::ptrdiff_t replays() {
    return std::ranges::count(core::split(read("simulated-0.log"), '\n'), "replay");
  }
};

TEST_F(Graphs, ReplayAllButTheFirstStepsAndEachEpochsShortBatch) {
  const Words flags =
      habit("none") +
      set({"train_dataset.args.size=163", "model.args.dropout=0.3", "meta.precision=fp16",
           "optimizer.path=std.AdamW", "scheduler.path=std.Cosine", "scheduler.args.unit=step",
           "trainer.train={ epochs = 3, accumulation_steps = 2, clip_grad_norm_value = 0.5 }"});
  EXPECT_THAT(expect_as_without("run", flags),
              AllOf(has("std.AdamW was captured as a graph"), Not(HasSubstr("without a graph"))));
  // Of 33 steps, 3 are short, 3 come before the capture, and 2 follow an epoch's start event.
  EXPECT_EQ(replays(), 25);
  EXPECT_EQ(column(metrics("run", "train"), "loss/half"),
            column(metrics("run-eager", "train"), "loss/half"));
}

TEST_F(Graphs, FollowAChangeAtAnEpochsStart) {
  EXPECT_THAT(expect_as_without("run", habit("changes_by_epoch") + set({"trainer.train.epochs=3"})),
              Not(HasSubstr("without a graph")));
  EXPECT_GT(replays(), 15);
}

TEST_F(Graphs, FallBackAndSayWhy) {
  for (const auto& [name, reason] : std::map<std::string, std::string>{
           {"reads_a_value", "the capture failed: [loss_function]"},
           {"host_noise", "a tensor that is sparse, or not on the GPU"},
           {"asks_progress", "Context::progress"},
           {"keeps_a_tensor", "keeps one of its tensors"},
           {"changes_batch", "batch in place"},
           {"new_tensor", "aten::mul the same numbers and tensors"},
           {"anneals_gradient", "aten::mul the same numbers and tensors"},
           {"anneals", "aten::mul the same numbers and tensors"}}) {
    EXPECT_THAT(expect_as_without(name, habit(name)), has("without a graph from here on", reason));
    EXPECT_EQ(replays(), 0) << name;
  }
}

TEST_F(Graphs, FallBackWhereShapesDoNotRepeat) {
  const Words flags =
      habit("none") + set({"train_dataset.args.size=11", "trainer.train.epochs=30"});
  EXPECT_THAT(expect_as_without("run", flags), has("its shapes or its operators change too often"));
}

TEST_F(Graphs, ReportAChangeThatReplaysHaveMissed) {
  const Words flags =
      habit("changes_at_step_20") + set({"train_dataset.args.size=960", "meta.cuda_graphs=true"});
  EXPECT_THAT(simulate("run", flags).err, has("up to 100 steps before this one repeated the old"));
}

TEST_F(Graphs, SkipAStepThatIsNotFinite) {
  expect_as_without("run", habit("none") + set({"train_dataset.args.nan_at=[3, 40, 77]",
                                                "trainer.train.on_non_finite=skip",
                                                "train_dataset.dataloader.shuffle=false"}));
  EXPECT_EQ(summary("run")["skipped_steps"], 3);
  EXPECT_EQ(replays(), 7);
}

TEST_F(Graphs, HaveNoEffectOnACpuOrOnSeveralRanks) {
  const Words flags = set({"meta.cuda_graphs=true"});
  EXPECT_THAT(train("cpu", flags).err, has("has no effect", "not on a GPU"));
  EXPECT_THAT(simulate("two", flags, {"SIMULATED_GPUS=2"}).err, has("no effect", "between ranks"));
}

}  // namespace
}  // namespace trainer::test

// What a step must and must not do on a GPU, checked on the simulated one.

#include "core/config/expand_path.h"
#include "tests/simulated/fixture.h"

namespace trainer::test {
namespace {

using SimulatedGpu = WithSimulatedGpu;
using ::testing::Contains;
using ::testing::Each;

TEST_F(SimulatedGpu, RefusesToMixDevicesAndSeesAWait) {
  EXPECT_THAT(simulate("mixed", habit("mixes_devices"), {}, 1).err,
              has("[loss_function] probe.Habit", "same device", "aten::mul"));
  simulate("waits", habit("reads_a_value"));
  EXPECT_THAT(between_updates(2, 3), ElementsAre("wait: aten::_local_scalar_dense"));
}

TEST_F(SimulatedGpu, AStepThatDoesNotLogNeverWaits) {
  simulate("run", habit("weight_on_host") +
                      set({"meta.precision=fp16", "optimizer.path=std.AdamW",
                           "trainer.train={ accumulation_steps = 2, clip_grad_norm_value = 1 }"}));
  EXPECT_THAT(between_updates(2, 5), ElementsAre());
}

TEST_F(SimulatedGpu, OptimizersWithoutAFusedKernelSkipAStepAsOnACpu) {
  for (const std::string name : {"RMSprop", "Muon"}) {
    const Words flags =
        set({"optimizer={ path = 'std." + name + "', args.lr = 0.01 }",
             "train_dataset.args.nan_at=[3]", "validation_dataset=false",
             "trainer.train={ on_non_finite = 'skip', epochs = 2, clip_grad_norm_value = 0.1 }"});
    simulate("gpu" + name, flags);
    train(name, flags);
    EXPECT_EQ(summary("gpu" + name)["skipped_steps"], 2);
    EXPECT_LT(largest_difference(weights("gpu" + name), weights(name)), 1e-5) << name;
  }
}

TEST_F(SimulatedGpu, UseAmpCoversOnlyTraining) {
  const auto loss = [](const std::string& folder, const Words& flags) {
    simulate(folder, flags);
    return summary(folder)["scores"]["loss"].get<double>();
  };
  const double validated =
      loss("run", set({"meta.use_amp=true", "trainer.train.initial_loss_scale=4"}));
  EXPECT_TRUE(metrics("run", "train").back().contains("loss_scale"));
  const Words score = {"-V", "-P", "run"};
  EXPECT_EQ(loss("fp32", score), validated);
  EXPECT_EQ(loss("amp", score + set({"meta.use_amp=true"})), validated);
  EXPECT_NE(loss("fp16", score + set({"meta.precision=fp16"})), validated);
}

TEST_F(SimulatedGpu, OptimizersTakeParametersOfMixedTypes) {
  for (const std::string name : {"Adam", "SGD"}) {
    const Words flags = set({"model.path=probe.MixedTypes", "optimizer.path=std." + name});
    train(name + "-cpu", flags);
    simulate(name, flags);
    EXPECT_LT(largest_difference(weights(name), weights(name + "-cpu")), 1e-6);
  }
}

TEST_F(SimulatedGpu, AModelThatWasExportedOnTheCpuMovesThere) {
  const auto python = core::environment_variable("TRAINER_ORACLE_PYTHON");
  if (!python) {
    GTEST_SKIP() << "TRAINER_ORACLE_PYTHON names no Python with PyTorch; tools/test sets it";
  }
  Process({*python, "-I", source_folder() / "tests/oracle/modules.py", "makes_tensors", "traced"})
      .wait();
  for (const std::string name : {"makes_tensors", "traced"}) {
    const Words flags = set({"model={ path = 'pytorch.Model', args.file = '" + name + ".pt2' }"});
    train(name + "-cpu", flags);
    simulate(name, flags);
    EXPECT_LT(largest_difference(weights(name), weights(name + "-cpu")), 1e-5);
  }
}

TEST_F(SimulatedGpu, AnAssertionNamesItsLikelyCause) {
  // With pinned memory, a destructor throws while the first exception is on its way.
  for (const std::string pinned : {"false", "true"}) {
    const Words flags =
        set({"model.args.outputs=[2]", "train_dataset.dataloader.pin_memory=" + pinned});
    EXPECT_THAT(simulate(pinned, flags, {}, 1).err,
                AllOf(has("[loss_function] std.cross_entropy: CUDA error", "class label",
                          "for [model] probe.Net or [loss_function]", "CUDA_LAUNCH_BLOCKING"),
                      Not(HasSubstr("signal")), Not(HasSubstr("terminate"))));
  }
}

TEST_F(SimulatedGpu, LoaderThreadsTouchOnlyTheRanksOwnGpu) {
  simulate("run", Words{"--gpu", "1"} + set({"train_dataset.dataloader.pin_memory=true"}),
           {"SIMULATED_GPUS=2"});
  EXPECT_TRUE(fs::exists("simulated-1.log"));
  EXPECT_FALSE(fs::exists("simulated-0.log"));
}

TEST_F(SimulatedGpu, SamplesPerSecondCountsTheDevicesWork) {
  simulate("run", {}, {"SIMULATED_MS=200"});
  // A step of 8 samples takes the device 0.2 s.
  EXPECT_THAT(column(metrics("run", "train"), "samples_per_second"), Each(::testing::Le(40)));
  EXPECT_LE(summary("run")["samples_per_second"], 40);
}

TEST_F(SimulatedGpu, OnlyRankZeroCopiesTheOptimizersStateButEachKeepsItsOwnBuffers) {
  const Words flags = set({"optimizer.path=std.Adam", "model.args.drift=true",
                           "model.args.hidden_size=100", "validation_dataset=false"});
  EXPECT_THAT(simulate("run", flags, {"SIMULATED_GPUS=2"}).out, has("2 ranks", "joined by nccl"));
  // The first layer has 1,600 bytes, and the buffer 400.
  EXPECT_THAT(read("simulated-0.log"), has("copy of 1600 bytes to cpu"));
  EXPECT_THAT(read("simulated-1.log"),
              AllOf(has("copy of 400 bytes to cpu"), Not(HasSubstr("1600 bytes to cpu"))));
  train("cpu", flags + Words{"-W", "2"});
  const auto files = [](const fs::path& run) {
    Words names;
    for (const auto& entry : fs::recursive_directory_iterator(run / "checkpoints/latest/")) {
      names.push_back(entry.path().filename());
    }
    return names;
  };
  EXPECT_THAT(files("run"), ::testing::UnorderedElementsAreArray(files("cpu")));
}

TEST_F(SimulatedGpu, SeveralRanksWaitNoMoreThanOne) {
  simulate("run", habit("none"), {"SIMULATED_GPUS=2"});
  EXPECT_THAT(between_updates(2, 9, "simulated-1.log"),
              AllOf(Contains("collective: nccl"), Each("collective: nccl")));
}

TEST_F(SimulatedGpu, LaunchedRanksUseNcclOnlyIfEachHasAGpuOfItsOwn) {
  const auto launch = [](const std::string& folder, const Words& flags, const char* second_gpu) {
    const auto rank = [&](const std::string& number, const std::string& gpu) {
      return simulated_command(
          Words{"-C", "base.toml", "-o", folder, "--dist-url",
                "file://" + fs::absolute(folder + ".meet").string()} +
              flags,
          {"OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK=" + number, "SIMULATED_NAME=" + gpu});
    };
    Process second(rank("1", second_gpu));
    Outcome first = Process(rank("0", "a")).wait();
    EXPECT_EQ(second.wait().status, first.status);
    return first;
  };
  EXPECT_THAT(launch("own", {}, "b").out, has("joined by nccl", "done at"));
  const Outcome shared = launch("shared", {}, "a");
  EXPECT_THAT(shared.out, has("joined by gloo", "done at"));
  EXPECT_THAT(shared.err, has("using Gloo", "ranks 0 and 1 share one"));
  EXPECT_THAT(launch("named", {"-d", "nccl"}, "a").err, has("-d nccl: ", "share one", "-d gloo"));
}

/// The GPU kit's checks, on the simulated device.
class GpuKit : public WithSimulatedGpu {
 protected:
  void SetUp() override {
    if (python_.empty()) {
      GTEST_SKIP() << "TRAINER_ORACLE_PYTHON names no Python; tools/test sets it";
    }
    const fs::path script = source_folder() / "tools/gpu_check/synthetic.py";
    ASSERT_EQ(Process({python_, "-I", script, "data", "512"}).wait().status, 0);
  }

  Outcome check(const Words& patterns) const {
    return Process(surroundings() +
                   Words{"PYTHONDONTWRITEBYTECODE=1",
                         "PYTHONPATH=" + (source_folder() / "tools").string(), python_, "-m",
                         "gpu_check", "--trainer", "simulated/bin/trainer", "--data", "data",
                         "--gpus", "1", "--keep", "--only"} +
                   patterns)
        .wait();
  }

 private:
  std::string python_ = core::environment_variable("TRAINER_ORACLE_PYTHON").value_or("");
};

TEST_F(GpuKit, EveryRecipeHasItsCpuLossesAndNeverWaitsInAStep) {
  ASSERT_EQ(check({"recipe/*"}).status, 0) << read("report.md");
  for (const auto& entry : fs::directory_iterator(source_folder() / "configs/train")) {
    const fs::path name = entry.path().stem();
    // Step 3 logs, and so does step 6 after its last update.
    const int each = name.string().ends_with("gan") ? 2 : 1;
    EXPECT_THAT(between_updates(4 * each, 6 * each, "runs/recipe" / name / "simulated-0.log"),
                ElementsAre())
        << name;
  }
}

TEST_F(GpuKit, PassesItsOtherChecks) {
  EXPECT_EQ(
      check({"[bft]*", "ranks/*", "resume/*", "predict/*", "graphs/*", "memory/*", "errors/*"})
          .status,
      0)
      << read("report.md");
}

TEST_F(GpuKit, GoesOnPastAFailureAndReportsIt) {
  fs::remove_all("data/text-demo");
  EXPECT_EQ(check({"recipe/gpt_demo", "recipe/hello"}).status, 1);
  EXPECT_THAT(read("report.md"), has("# Red: 1 FAILED, 1 passed", "| recipe/hello | passed |",
                                     "## recipe/gpt_demo", "train.txt"));
}

}  // namespace
}  // namespace trainer::test

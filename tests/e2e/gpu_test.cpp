// On this machine's GPUs if it has any, and otherwise on two simulated ones. The CPU is the oracle.

#include <torch/cuda.h>

#include "tests/simulated/fixture.h"

namespace trainer::test {
namespace {

class Gpu : public WithSimulatedGpu {
 protected:
  static Outcome on_gpu(const Words& arguments) {
    const Words all = arguments + set({"meta.device=cuda"});
    return torch::cuda::is_available()
               ? trainer(all, gpus())
               : Process(simulated_command(all, {"SIMULATED_GPUS=2"})).wait();
  }
  static Outcome train_on_gpu(const std::string& folder, const Words& arguments) {
    return on_gpu(Words{"-C", "base.toml", "-o", folder} + arguments);
  }
  static Words work() {
    return set(
        {"model.args={ batch_norm = true, branches = true }", "train_dataset.args.size=26",
         "train_dataset.dataloader.pin_memory=true",
         "trainer.train={ epochs = 3, sync_batch_norm = true, clip_grad_norm_value = 0.5 }"});
  }
  static void expect_as_on_the_cpu(const Words& flags, const std::string& words,
                                   double tolerance = 1e-4) {
    train("cpu", work());
    const Outcome outcome = train_on_gpu("gpu", work() + flags);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out, has("on CUDA", words));
    EXPECT_LT(largest_difference(weights("cpu"), weights("gpu")), tolerance);
  }

 private:
  /// Undoes what keeps the other tests on the CPU.
  static Words gpus() {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible == nullptr ? Words{"env", "-u", "CUDA_VISIBLE_DEVICES"}
                              : Words{std::string("CUDA_VISIBLE_DEVICES=") + visible};
  }
};

TEST_F(Gpu, TakesTheStepsOfTheCpu) { expect_as_on_the_cpu({"--gpu", "0"}, "fp32"); }

TEST_F(Gpu, Fp16TakesThemToItsPrecision) {
  expect_as_on_the_cpu(
      Words{"--gpu", "0"} + set({"meta.use_amp=true", "trainer.train.initial_loss_scale=256"}),
      "fp16", 1e-2);
}

TEST_F(Gpu, TwoRanksShareOneThroughGloo) {
  expect_as_on_the_cpu({"--gpu", "0", "-W", "2"}, "gloo");
}

TEST_F(Gpu, TwoUseNccl) {
  if (torch::cuda::device_count() == 1) {
    GTEST_SKIP() << "NCCL needs two GPUs";
  }
  expect_as_on_the_cpu({"--devices", "1,0"}, "nccl");
}

TEST_F(Gpu, Fp16ResumesBitForBitAndANanReachesNoWeight) {
  const Words flags =
      work() + Words{"--gpu", "0"} +
      set({"meta.precision=fp16", "meta.keep_reproducibility=true", "model.args.dropout=0.2",
           "optimizer.path=std.AdamW", "train_dataset.args.nan_at=[3]",
           "trainer.train={ on_non_finite = 'skip', loss_scale_interval = 2 }"});
  ASSERT_EQ(train_on_gpu("whole", flags).status, 0);
  EXPECT_EQ(train_on_gpu("broken", flags + fault("step = 10, action = 'kill'")).status, 1);
  ASSERT_EQ(train_on_gpu("broken", flags + Words{"-R"}).status, 0);
  EXPECT_EQ(largest_difference(weights("whole"), weights("broken")), 0);
  EXPECT_EQ(summary("whole")["skipped_steps"], 3);
}

}  // namespace
}  // namespace trainer::test

#include "tests/support/end_to_end.h"

namespace trainer::test {
namespace {

using Scale = EndToEnd;

TEST_F(Scale, MemoryIsFlatOverManyStepsValidationsAndCheckpoints) {
  for (const auto& [world_size, steps] : {std::pair{"1", 100'000}, std::pair{"2", 10'000}}) {
    train(world_size,
          Words{"-W", world_size} +
              set({"train_dataset.args.size=1000", "train_dataset.dataloader.global_batch_size=2",
                   "optimizer={ path = 'std.AdamW', args.lr = 0.001 }",
                   "callbacks.memory.path=probe.Reporter",
                   c10::str("trainer.train={ max_steps = ", steps, ", log_interval = 500 }")}));
    const std::vector<double> resident = column(metrics(world_size, "train"), "resident_mb");
    EXPECT_LT(resident.back() - resident.at(resident.size() / 10), 1) << resident.back();
  }
}

TEST_F(Scale, APeakLeavesOutTheTestsOwnMemory) {
  const double alone = training_peak_mb("alone", {});
  EXPECT_GT(alone, 20);
  const at::Tensor ballast = at::ones({1'000'000'000}, at::kByte);
  EXPECT_NEAR(training_peak_mb("beside", {}), alone, 10);
}

TEST_F(Scale, TheHostKeepsNothingForEachSample) {
  const auto peak_mb = [](const std::string& size) {
    return training_peak_mb(size,
                            set({"train_dataset.args.size=" + size, "trainer.train.max_steps=3"}));
  };
  EXPECT_LT(peak_mb("10000000000") - peak_mb("1000"), 10);
}

}  // namespace
}  // namespace trainer::test

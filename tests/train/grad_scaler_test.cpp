#include "core/train/grad_scaler.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

core::GradScaler scaler_of(double initial, std::int64_t interval) {
  core::TrainSettings settings;
  settings.initial_loss_scale = initial;
  settings.loss_scale_interval = interval;
  return {settings, at::kCPU};
}

/// The factor after each step, where an "x" is one that overflowed.
std::vector<float> factors_after(core::GradScaler& scaler, std::string_view steps) {
  std::vector<float> factors;
  for (const char step : steps) {
    scaler.update(at::scalar_tensor(step == 'x', at::kBool), at::ones({}));
    factors.push_back(scaler.factor().item<float>());
  }
  return factors;
}

TEST(GradScaler, HalvesOnOverflowDoublesAfterGoodStepsAndStaysAtLeastOne) {
  core::GradScaler scaler = scaler_of(4, 2);
  EXPECT_THAT(factors_after(scaler, "...x..xxxx"), ElementsAre(4, 8, 8, 4, 4, 8, 4, 2, 1, 1));
}

TEST(GradScaler, StillGrowsWhenResumedWithAShorterInterval) {
  core::GradScaler before = scaler_of(4, 100);
  factors_after(before, "x.....");
  core::GradScaler after = scaler_of(1024, 3);
  after.load(before.state());
  EXPECT_THAT(factors_after(after, "...."), ElementsAre(4, 4, 4, 8));
}

TEST(GradScaler, AppliesToTheMeanOfADenseLoss) {
  const at::Tensor overflowed = at::scalar_tensor(true, at::kBool);
  core::GradScaler scaler = scaler_of(1, 100);
  EXPECT_EQ(scaler.update(overflowed, at::full({}, 5000.F)).item<float>(), 1);
  EXPECT_EQ(scaler.multiplier().item<float>(), 1.F / 4096);
  EXPECT_EQ(scaler.update(overflowed, at::full({}, 5000.F)).item<float>(), 0);

  // Release 1.0.0 saved the multiplier as the factor.
  core::TensorMap old = scaler_of(8, 100).state();
  old.erase("unit");
  scaler = scaler_of(1, 100);
  scaler.load(old);
  scaler.update(~overflowed, at::full({}, 64.F));
  EXPECT_EQ(scaler.multiplier().item<float>(), 8);
  EXPECT_EQ(scaler.factor().item<float>(), 512);
}

}  // namespace
}  // namespace trainer::test

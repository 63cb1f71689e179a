#include "core/dist/ddp.h"
#include "core/dist/sync_batch_norm.h"
#include "plugins/runtime/fine_tuning/features.h"
#include "tests/support/ranks.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

at::Tensor parameter() { return at::ones({2}).requires_grad_(); }

TEST(GradientSync, WeighsEachLossAndReachesOnlyItsOwnParameters) {
  const at::Tensor own = parameter();
  const at::Tensor other = parameter();
  core::GradientSync sync({own});
  sync.accumulate((own * other).sum(), at::scalar_tensor(2));
  EXPECT_EQ(sync.finish(own.sum(), at::scalar_tensor(0.5), at::ones({1})).item<float>(), 1);
  EXPECT_TRUE(own.grad().equal(at::full({2}, 2.5)));
  EXPECT_FALSE(other.grad().defined());
  sync.zero_grad();
  EXPECT_FALSE(own.grad().defined());
}

TEST(DdpSync, SumsGradientsAndTotalsAndLeavesUnusedParametersWithoutAGradient) {
  on_ranks(2, [](const core::Group& group) {
    const at::Tensor by_both = parameter();
    const at::Tensor by_one = parameter();
    const at::Tensor by_none = parameter();
    // So small a cap gives each parameter a bucket of its own.
    core::DdpSync sync({by_both, by_one, by_none}, group, /*totals_size=*/2, 1e-6);
    for (int step = 0; step < 2; ++step) {
      sync.zero_grad();
      const at::Tensor loss = (group.is_main() ? by_both : 2 * by_both + 5 * by_one).sum();
      const at::Tensor totals = sync.finish(loss, at::scalar_tensor(1),
                                            at::tensor({1.0F, group.is_main() ? 0.0F : 7.0F}));
      EXPECT_TRUE(totals.equal(at::tensor({2.0F, 7.0F})));
      EXPECT_TRUE(by_both.grad().equal(at::full({2}, 3.0)));
      EXPECT_TRUE(by_one.grad().equal(at::full({2}, 5.0)));
      EXPECT_FALSE(by_none.grad().defined());
    }
  });
}

TEST(SyncBatchNorm, GivesTheGradientOfOneRankThatHasAllTheRows) {
  const at::Tensor rows = at::arange(12.0).sin().view({6, 2});
  const at::Tensor targets = at::arange(12.0).cos().view({6, 2});
  const auto loss_of = [&](const at::Tensor& shift, std::int64_t first, std::int64_t end) {
    const at::Tensor input = (rows.slice(0, first, end) + shift).square();
    const at::Tensor output = at::batch_norm(input, {}, {}, {}, {}, true, 0.1, 1e-5, false);
    return (output * targets.slice(0, first, end)).sum();
  };
  const at::Tensor alone = parameter();
  loss_of(alone, 0, 6).backward();

  on_ranks(2, [&](const core::Group& group) {
    const at::Tensor shift = parameter();
    core::SyncBatchNorm sync(
        std::make_unique<core::DdpSync>(std::vector{shift}, group, 1, 25),
        fine_tuning::sync_batch_norm(std::bind_front(&core::Group::all_reduce, &group)));
    const LossValue loss = sync.forward(1, [&] {
      return LossValue{.mean = group.is_main() ? loss_of(shift, 0, 4) : loss_of(shift, 4, 6)};
    });
    sync.finish(loss.mean, at::scalar_tensor(1), at::zeros({1}));
    EXPECT_TRUE(shift.grad().allclose(alone.grad(), 1e-4, 1e-5)) << shift.grad() << alone.grad();
  });
}

}  // namespace
}  // namespace trainer::test

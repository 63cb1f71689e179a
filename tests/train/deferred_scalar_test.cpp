#include "core/train/deferred_scalar.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using core::DeferredScalar;

TEST(DeferredScalar, ComputesTheSameInATensorAsOutsideOne) {
  for (const bool deferred : {false, true}) {
    const DeferredScalar three(at::scalar_tensor(3, at::kDouble), deferred);
    const DeferredScalar nan(at::full({2}, NAN), 1, deferred);
    const at::Tensor row = DeferredScalar::row_of(
        {(three + 1) * three / 8, DeferredScalar(6) / three, three.at_least(5),
         three.is_not_finite(), (three / 0).is_not_finite(), nan.at_least(1).is_not_finite(),
         DeferredScalar::norm_of({at::full({1}, 3.0), at::full({4}, 2.0)}, deferred)},
        at::kCPU);
    EXPECT_TRUE(row.equal(at::tensor({1.5F, 2.0F, 5.0F, 0.0F, 1.0F, 1.0F, 5.0F}))) << row;
  }
}

}  // namespace
}  // namespace trainer::test

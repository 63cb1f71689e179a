#include "core/dist/sync_batch_norm.h"

namespace trainer::core {

LossValue SyncBatchNorm::forward(double row_weight, const std::function<LossValue()>& pass) {
  LossValue loss;
  synced_(row_weight, [&] { loss = inner_->forward(row_weight, pass); });
  return loss;
}

at::Tensor SyncBatchNorm::finish(const at::Tensor& loss, const at::Tensor& weight,
                                 const at::Tensor& totals) {
  // Where ranks use different parameters, buckets would fall between BatchNorm's sums in another
  // order on each rank. So the buckets wait until the backward pass is over.
  accumulate(loss, weight);
  return inner_->finish({}, weight, totals);
}

}  // namespace trainer::core

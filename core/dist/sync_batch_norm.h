#pragma once

#include <memory>

#include "core/dist/gradient_sync.h"
#include "core/dist/group.h"

namespace trainer::core {

/// Wraps another GradientSync, so that BatchNorm in training mode takes its statistics over all
/// ranks. A C++ module cannot be swapped inside its parent, so this replaces the operator itself.
///
/// All ranks must run the same BatchNorm layers in the same order, and LibTorch refuses a batch of
/// one row. So the data source has to pad small shares: see DataSource::pad_to_two_rows.
class SyncBatchNorm : public GradientSync {
 public:
  SyncBatchNorm(std::unique_ptr<GradientSync> inner, const Group& group);

  LossValue forward(double row_weight, const std::function<LossValue()>& pass) override;
  at::Tensor finish(const at::Tensor& loss, const at::Tensor& weight,
                    const at::Tensor& totals) override;

 private:
  std::unique_ptr<GradientSync> inner_;
  const Group* group_;
};

}  // namespace trainer::core

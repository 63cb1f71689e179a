#pragma once

#include <memory>

#include "core/dist/gradient_sync.h"
#include "sdk/host/fine_tuning.h"

namespace trainer::core {

/// Wraps another GradientSync, so that BatchNorm in training mode takes its statistics over all
/// ranks.
///
/// All ranks must run the same BatchNorm layers in the same order, and LibTorch refuses a batch of
/// one row. So the data source has to pad small shares: see DataSource::pad_to_two_rows.
class SyncBatchNorm : public GradientSync {
 public:
  SyncBatchNorm(std::unique_ptr<GradientSync> inner, host::SyncedForward synced)
      : GradientSync(inner->parameters()), inner_(std::move(inner)), synced_(std::move(synced)) {}

  LossValue forward(double row_weight, const std::function<LossValue()>& pass) override;
  at::Tensor finish(const at::Tensor& loss, const at::Tensor& weight,
                    const at::Tensor& totals) override;

 private:
  std::unique_ptr<GradientSync> inner_;
  host::SyncedForward synced_;
};

}  // namespace trainer::core

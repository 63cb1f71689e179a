#include "core/train/grad_scaler.h"

#include <ATen/ATen.h>

namespace trainer::core {

GradScaler::GradScaler(const TrainSettings& settings, at::Device device)
    : interval_(settings.loss_scale_interval),
      factor_(at::scalar_tensor(settings.initial_loss_scale, at::dtype(at::kFloat).device(device))),
      good_steps_(at::zeros({}, at::dtype(at::kInt).device(device))) {}

void GradScaler::update(const at::Tensor& overflowed) {
  at::_amp_update_scale_(factor_, good_steps_, overflowed.to(at::kFloat), /*scale_growth_factor=*/2,
                         /*scale_backoff_factor=*/0.5, interval_);
  factor_.clamp_min_(1);
}

void GradScaler::load(const TensorMap& state) {
  factor_.copy_(state.at("factor"));
  // The kernel doubles only when the count equals the interval, which may have been lowered.
  good_steps_.copy_(state.at("good_steps")).clamp_max_(interval_ - 1);
}

}  // namespace trainer::core

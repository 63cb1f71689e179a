#include "core/train/grad_scaler.h"

#include <ATen/ATen.h>

namespace trainer::core {

GradScaler::GradScaler(const TrainSettings& settings, at::Device device)
    : interval_(settings.loss_scale_interval),
      factor_(at::scalar_tensor(settings.initial_loss_scale, at::dtype(at::kFloat).device(device))),
      good_steps_(at::zeros({}, at::dtype(at::kInt).device(device))),
      unit_(at::ones_like(factor_)),
      lacks_unit_(at::zeros_like(factor_, at::kBool)) {}

at::Tensor GradScaler::update(const at::Tensor& overflowed, const at::Tensor& weight_per_sample) {
  const at::Tensor unit = at::where(
      weight_per_sample > 0, weight_per_sample.clamp(1, 0x1p60).log2().floor().exp2(), unit_);
  const at::Tensor could_fall = (factor_ > 1) | (unit > unit_);
  factor_.mul_(at::where(lacks_unit_, unit, 1));
  lacks_unit_.fill_(false);
  unit_.copy_(unit);
  at::_amp_update_scale_(factor_, good_steps_, overflowed.to(at::kFloat), /*scale_growth_factor=*/2,
                         /*scale_backoff_factor=*/0.5, interval_);
  factor_.clamp_min_(1);
  return could_fall.to(at::kFloat);
}

void GradScaler::load(const TensorMap& state) {
  factor_.copy_(state.at("factor"));
  lacks_unit_.fill_(!state.contains("unit"));
  if (state.contains("unit")) {
    unit_.copy_(state.at("unit"));
  }
  // The kernel doubles only when the count equals the interval, which may have been lowered.
  good_steps_.copy_(state.at("good_steps")).clamp_max_(interval_ - 1);
}

}  // namespace trainer::core

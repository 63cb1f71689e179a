#include "norms.h"

#include <torch/torch.h>

namespace speech {

at::Tensor Norm::operator()(const at::Tensor& input) {
  constexpr float kEpsilon = std::numeric_limits<float>::epsilon();
  const at::Tensor values = input.to(torch::kFloat);
  if (type_ == "cumulative_laplace_norm") {
    return values / (means_so_far(values.mean(2, /*keepdim=*/true)).to(torch::kFloat) + kEpsilon);
  }
  if (type_ == "cumulative_layer_norm") {
    // In floats, the difference of the two moments is negative for a steady input.
    const at::Tensor mean = values.mean(2, /*keepdim=*/true);
    const at::Tensor variance = (values - mean).square().mean(2, /*keepdim=*/true);
    const at::Tensor first = mean.to(torch::kDouble);
    const auto moments = means_so_far(torch::stack({first, variance + first.square()})).unbind();
    const at::Tensor spread = (moments[1] - moments[0].square()).clamp_min(0).to(torch::kFloat);
    return (values - moments[0].to(torch::kFloat)) / (spread + kEpsilon).sqrt();
  }
  if (type_ == "forgetting_norm") {
    return values / (fading_means(values.mean({1, 2}, /*keepdim=*/true)).to(torch::kFloat) + 1e-10);
  }
  const at::Tensor mean = values.mean({1, 2, 3}, /*keepdim=*/true);
  if (type_ == "offline_gaussian_norm") {
    return (values - mean) / (values.std({1, 2, 3}, /*unbiased=*/true, /*keepdim=*/true) + 1e-5);
  }
  return values / (mean + 1e-5);
}

at::Tensor Norm::means_so_far(const at::Tensor& frames) {
  at::Tensor sums = frames.to(torch::kDouble).cumsum(-1);
  if (carried_.defined()) {
    sums = sums + carried_;
  }
  carried_ = sums.slice(-1, -1);
  const int64_t before = std::exchange(frames_seen_, frames_seen_ + frames.size(-1));
  return sums / torch::arange(before + 1, frames_seen_ + 1, sums.options());
}

at::Tensor Norm::fading_means(const at::Tensor& frames) {
  // The first frame's weight is -1, which doubles its mean. Checkpoints depend on that.
  constexpr double kLongest = 192;
  std::vector<at::Tensor> means;
  for (const at::Tensor& frame : frames.to(torch::kDouble).unbind(-1)) {
    const double seen = std::min(static_cast<double>(frames_seen_++), kLongest);
    carried_ = frame.lerp(carried_.defined() ? carried_ : torch::zeros_like(frame),
                          (seen - 1) / (seen + 1));
    means.push_back(carried_);
  }
  return torch::stack(means, -1);
}

}  // namespace speech

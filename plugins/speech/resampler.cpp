#include "resampler.h"

#include <torch/torch.h>

namespace speech {
namespace {

int64_t resampled_length(int64_t frames, int64_t from, int64_t to) {
  return ((frames * to) + from - 1) / from;
}

void require_success(soxr_error_t problem, int64_t from, int64_t to) {
  TORCH_CHECK(problem == nullptr, "cannot resample from ", from, " to ", to, " Hz: ", problem);
}

}  // namespace

Resampler::Resampler(int64_t channels, int64_t from, int64_t to) : from_(from), to_(to) {
  if (from != to) {
    // The quality that soxr_oneshot has by default.
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_LQ, 0);
    soxr_error_t problem = nullptr;
    state_.reset(soxr_create(static_cast<double>(from), static_cast<double>(to),
                             static_cast<unsigned>(channels), &problem, nullptr, &quality,
                             nullptr));
    require_success(problem, from, to);
  }
}

at::Tensor Resampler::push(const at::Tensor& samples, bool is_last) {
  if (from_ == to_) {
    return samples;
  }
  taken_ += samples.size(1);
  const at::Tensor input = samples.t().contiguous();
  const at::Tensor output =
      torch::zeros({resampled_length(taken_, from_, to_) - given_, samples.size(0)});
  int64_t ready = 0;
  const auto process = [&](const float* values, int64_t count) {
    std::size_t written = 0;
    require_success(soxr_process(state_.get(), values, static_cast<std::size_t>(count), nullptr,
                                 output.slice(0, ready).data_ptr<float>(),
                                 static_cast<std::size_t>(output.size(0) - ready), &written),
                    from_, to_);
    ready += static_cast<int64_t>(written);
  };
  if (input.numel() > 0) {
    process(input.const_data_ptr<float>(), input.size(0));
  }
  if (is_last) {
    process(nullptr, 0);
    return output.t();
  }
  given_ += ready;
  return output.slice(0, 0, ready).t();
}

at::Tensor resample(const at::Tensor& samples, int64_t from, int64_t to) {
  return Resampler(samples.size(0), from, to).push(samples, /*is_last=*/true).contiguous();
}

}  // namespace speech

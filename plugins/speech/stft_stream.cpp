#include "stft_stream.h"

#include <torch/torch.h>

#include "audio_file.h"

namespace speech {

at::Tensor StreamingAnalysis::push(const at::Tensor& samples, bool is_last) {
  const int64_t size = stft_->acoustics().n_fft;
  const int64_t hop = stft_->acoustics().hop_length;
  // A reflection is made from this many samples, of which the outermost is not repeated.
  const int64_t reach = stft_->bins();
  append(unread_, samples);
  if (has_started_) {
    append(latest_, samples);
  } else if (unread_.size(1) >= reach || is_last) {
    latest_ = fit_length(unread_, std::max(unread_.size(1), reach));
    unread_ = torch::cat({latest_.slice(1, 1, reach).flip(1), latest_}, 1);
    has_started_ = true;
  } else {
    return {};
  }
  latest_ = latest_.slice(1, -reach);
  if (is_last) {
    append(unread_, latest_.slice(1, 0, -1).flip(1));
  }
  if (unread_.size(1) < size) {
    return {};
  }
  const at::Tensor frames = unread_.unfold(1, size, hop);
  unread_ = unread_.slice(1, frames.size(1) * hop);
  return torch::fft::rfft(frames * stft_->frame_window()).transpose(1, 2);
}

at::Tensor StreamingSynthesis::push(const at::Tensor& spectrum, bool is_last) {
  const int64_t size = stft_->acoustics().n_fft;
  const int64_t hop = stft_->acoustics().hop_length;
  const int64_t count = spectrum.defined() ? spectrum.size(2) : 0;
  at::Tensor sums = overlap_;
  if (count > 0) {
    const at::Tensor window = stft_->frame_window();
    const at::Tensor frames = torch::cat({torch::fft::irfft(spectrum.transpose(1, 2), size),
                                          window.expand({1, count, size})}) *
                              window;
    sums = torch::col2im(frames.transpose(1, 2), {1, ((count - 1) * hop) + size}, {1, size},
                         /*dilation=*/{1, 1}, /*padding=*/{0, 0}, /*stride=*/{1, hop})
               .flatten(1);
    if (overlap_.defined()) {
      sums.slice(1, 0, overlap_.size(1)).add_(overlap_);
    }
  }
  const int64_t done = is_last ? sums.size(1) : count * hop;
  overlap_ = sums.slice(1, done);
  const at::Tensor ready = sums.slice(1, std::min(to_skip_, done), done);
  to_skip_ = std::max<int64_t>(0, to_skip_ - done);
  // Where no window reaches, both sums are 0.
  return ready.slice(0, 0, -1) / ready.slice(0, -1).clamp_min(std::numeric_limits<float>::min());
}

}  // namespace speech

#include "mask_stream.h"

#include "audio_file.h"

namespace speech {

MaskStream::MaskStream(MaskModel& model, const Stft& stft)
    : stft_(&stft),
      look_ahead_(model.look_ahead()),
      pass_(model.start_pass()),
      analysis_(stft),
      synthesis_(stft),
      masks_to_drop_(look_ahead_) {}

at::Tensor MaskStream::push(const at::Tensor& samples) {
  TORCH_CHECK(samples.defined() && samples.is_floating_point() &&
                  (samples.dim() == 1 || (samples.dim() == 2 && samples.size(0) > 0)),
              "a stream takes floating-point samples from -1 to 1, as [T] or as [channels, T]");
  const at::Tensor form = samples.slice(-1, 0, 0);
  TORCH_CHECK(!nothing_.defined() || form.sizes() == nothing_.sizes(), "this chunk has the shape ",
              samples.sizes(), ", and so other channels than the stream's first chunk");
  // One such sample would stay in the model's state for good.
  TORCH_CHECK(samples.isfinite().all().item<bool>(),
              "this chunk has a sample that is not finite, so the stream has not taken it");
  nothing_ = torch::empty(form.sizes());
  return advance(samples, /*is_last=*/false);
}

at::Tensor MaskStream::finish() {
  return advance(nothing_.defined() ? nothing_ : nothing_ = torch::empty(0), /*is_last=*/true);
}

int64_t MaskStream::delay() const {
  return stft_->acoustics().n_fft + (look_ahead_ * stft_->acoustics().hop_length);
}

double MaskStream::real_time_factor() const {
  return spent_.count() * static_cast<double>(sample_rate()) /
         static_cast<double>(std::max<int64_t>(samples_taken_, 1));
}

at::Tensor MaskStream::advance(const at::Tensor& samples, bool is_last) {
  // A failure leaves the stream closed, since its parts are then out of step.
  TORCH_CHECK(std::exchange(is_open_, false), "this stream has finished or failed; open a new one");
  const auto start = std::chrono::steady_clock::now();
  samples_taken_ += samples.size(-1);
  const at::Tensor frames =
      analysis_.push(torch::atleast_2d(samples).to(stft_->frame_window().options()), is_last);
  const at::Tensor enhanced = enhance(frames, is_last);
  at::Tensor result = nothing_;
  if (enhanced.defined() || is_last) {
    result = synthesis_.push(enhanced, is_last).cpu();
    result = is_last ? fit_length(result, samples_taken_ - samples_given_) : result;
    result = samples.dim() == 1 ? result.squeeze(0) : result;
    TORCH_CHECK(result.isfinite().all().item<bool>(), "the model's output is not finite");
  }
  samples_given_ += result.size(-1);
  spent_ += std::chrono::steady_clock::now() - start;
  is_open_ = !is_last;
  return result;
}

/// The enhanced frames that are ready after these. Either is undefined if it has no frames.
at::Tensor MaskStream::enhance(const at::Tensor& spectrum, bool is_last) {
  at::Tensor magnitudes;
  if (spectrum.defined()) {
    append(unmasked_, spectrum);
    magnitudes = spectrum.abs();
  }
  if (is_last && look_ahead_ > 0) {
    append(magnitudes, torch::zeros({unmasked_.size(0), stft_->bins(), look_ahead_},
                                    stft_->frame_window().options()));
  }
  if (!magnitudes.defined()) {
    return {};
  }
  const at::Tensor masks = pass_(magnitudes.unsqueeze(1))["output"].slice(3, masks_to_drop_);
  masks_to_drop_ = std::max<int64_t>(0, masks_to_drop_ - magnitudes.size(2));
  const int64_t count = masks.size(3);
  const at::Tensor noisy = std::exchange(unmasked_, unmasked_.slice(2, count)).slice(2, 0, count);
  return count == 0 ? at::Tensor() : apply_mask(noisy, masks);
}

}  // namespace speech

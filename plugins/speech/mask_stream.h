#pragma once

#include <trainer/stream.h>

#include <chrono>

#include "mask_model.h"
#include "stft_stream.h"

namespace speech {

/// Enhances speech with a causal model, while it arrives. Each channel is enhanced by itself.
class MaskStream : public trainer::SignalStream {
 public:
  /// Both must outlive the stream.
  MaskStream(MaskModel& model, const Stft& stft);

  at::Tensor push(const at::Tensor& samples) override;
  at::Tensor finish() override;
  int64_t sample_rate() const override { return stft_->acoustics().sr; }
  int64_t delay() const override;
  double real_time_factor() const override;

 private:
  at::Tensor advance(const at::Tensor& samples, bool is_last);
  at::Tensor enhance(const at::Tensor& spectrum, bool is_last);

  const Stft* stft_;
  int64_t look_ahead_;
  MaskModel::Pass pass_;
  StreamingAnalysis analysis_;
  StreamingSynthesis synthesis_;
  /// The frames whose masks are still to come.
  at::Tensor unmasked_;
  /// The model's first `look_ahead` masks belong to no frame.
  int64_t masks_to_drop_;
  /// No samples, in the form of the first chunk.
  at::Tensor nothing_;
  int64_t samples_taken_ = 0;
  int64_t samples_given_ = 0;
  bool is_open_ = true;
  std::chrono::duration<double> spent_{};
};

}  // namespace speech

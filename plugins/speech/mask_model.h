#pragma once

#include <torch/torch.h>
#include <trainer/model.h>

namespace speech {

/// From magnitudes in "input", [B, 1, F, T], to a compressed mask in "output", [B, 2, F, T]. One
/// that trains on fewer frequencies also gives their numbers in "bins", [B, F'].
class MaskModel : public trainer::Model {
 public:
  MaskModel(int64_t num_freqs, int64_t look_ahead)
      : num_freqs_(num_freqs), look_ahead_(look_ahead) {}

  int64_t num_freqs() const { return num_freqs_; }
  /// Makes training give all frequencies. Returns whether that is a change.
  virtual bool keep_all_bands() { return false; }

 protected:
  /// The batch's magnitudes, with the frames to look ahead into.
  torch::Tensor padded_input(const trainer::Batch& batch) const {
    const torch::Tensor& input = batch["input"];
    TORCH_CHECK(input.dim() == 4 && input.size(1) == 1 && input.size(2) == num_freqs_,
                "the input must be [B, 1, ", num_freqs_, ", T], and is ", input.sizes());
    return torch::constant_pad_nd(input, {0, look_ahead_});
  }
  torch::Tensor without_delay(const torch::Tensor& mask) const {
    return mask.slice(3, look_ahead_);
  }

 private:
  int64_t num_freqs_;
  int64_t look_ahead_;
};

}  // namespace speech

#pragma once

#include <torch/torch.h>
#include <trainer/model.h>

#include "norms.h"

namespace speech {

/// From magnitudes in "input", [B, 1, F, T], to a compressed mask in "output", [B, 2, F, T]. One
/// that trains on fewer frequencies also gives their numbers in "bins", [B, F'].
class MaskModel : public trainer::Model {
 public:
  /// The model on one signal. It takes the next magnitudes, and gives as many frames of masks,
  /// which belong `look_ahead` frames earlier. Only a causal model's may be called more than once.
  using Pass = std::function<trainer::Batch(const torch::Tensor& magnitudes)>;

  MaskModel(int64_t num_freqs, int64_t look_ahead, std::string norm_type)
      : num_freqs_(num_freqs), look_ahead_(look_ahead), norm_(std::move(norm_type)) {}

  int64_t num_freqs() const { return num_freqs_; }
  int64_t look_ahead() const { return look_ahead_; }
  bool is_causal() const { return norm_.is_causal(); }
  /// Makes training give all frequencies. Returns whether that is a change.
  virtual bool keep_all_bands() { return false; }
  virtual Pass start_pass() = 0;

  trainer::Batch forward(const trainer::Batch& batch) final {
    const torch::Tensor& input = batch["input"];
    TORCH_CHECK(input.dim() == 4 && input.size(1) == 1 && input.size(2) == num_freqs_,
                "the input must be [B, 1, ", num_freqs_, ", T], and is ", input.sizes());
    trainer::Batch result = start_pass()(torch::constant_pad_nd(input, {0, look_ahead_}));
    result.set("output", result["output"].slice(3, look_ahead_));
    return result;
  }

 protected:
  /// One that has seen no frame.
  const Norm& new_norm() const { return norm_; }

 private:
  int64_t num_freqs_;
  int64_t look_ahead_;
  Norm norm_;
};

/// From [B, F, T] to each bin with its neighbours, reflected at the edges: [B, F, 2 * side + 1, T].
inline torch::Tensor with_neighbors(const torch::Tensor& spectrum, int64_t side) {
  const int64_t last = spectrum.size(1) - 1;
  const auto integers = spectrum.options().dtype(torch::kLong);
  const torch::Tensor bins =
      torch::arange(last + 1, integers).unsqueeze(1) + torch::arange(-side, side + 1, integers);
  const torch::Tensor reflected = last - (last - bins.abs()).abs();
  return spectrum.index_select(1, reflected.flatten()).unflatten(1, bins.sizes());
}

}  // namespace speech

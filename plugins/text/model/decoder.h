#pragma once

#include <trainer/output_layer.h>

#include "../components.h"
#include "block.h"
#include "dropout_schedule.h"

namespace text {

/// From tokens in "input", [B, T], to logits in "output", [B, T, vocab_size].
///
/// If rows are packed, "positions" has each token's place in its own example, and no token sees
/// another example. For generating, a batch has "past": first empty, then the last result's, with
/// one new token. Only the last position's logits are then given.
class Decoder : public trainer::Model, public HasLimits, public trainer::DefersOutputLayer {
 public:
  /// The schedule replaces the architecture's dropout, except after the MLPs if
  /// `keeps_mlp_dropout`.
  struct Scheduled {
    std::optional<DropoutSchedule> schedule;
    bool keeps_mlp_dropout = false;
  };
  Decoder(Architecture architecture, Scheduled dropout, const trainer::Context& context);

  int64_t vocab_size() const override { return architecture_.vocab_size; }
  int64_t context() const override { return architecture_.context; }
  trainer::Batch forward(const trainer::Batch& batch) override;

 private:
  torch::nn::Embedding make_table(int64_t rows, bool is_head) const;
  Architecture::Dropout dropout() const;
  torch::Tensor angles_at(const torch::Tensor& positions, int64_t width, double base) const;
  torch::Tensor mask_for(const trainer::Batch& batch, int64_t start, int64_t window) const;

  Architecture architecture_;
  Scheduled scheduled_;
  trainer::Context context_;
  torch::nn::Embedding tokens_{nullptr}, positions_{nullptr};
  torch::nn::ModuleList blocks_;
  std::shared_ptr<Norm> norm_;
  torch::Tensor head_weight_, head_bias_;
};

}  // namespace text

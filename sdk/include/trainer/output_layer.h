#pragma once

// A language model's logits, [B, T, vocabulary], are often its largest tensor. If both the model
// and the loss opt in here, text.LanguageModel leaves the model's last linear layer to the loss,
// which can then compute the logits a few rows at a time.

#include <trainer/batch.h>

namespace trainer {

/// The names of the tensors that go between the two.
namespace output_layer {
/// In the model's batch. Its value means nothing.
inline constexpr const char* kRequest = "output_layer/request";
/// In the model's result, in place of "output", which is `linear(input, weight, bias)`. The bias
/// may be absent, and a frozen weight may have a narrower type than the input.
inline constexpr const char* kInput = "output_layer/input";
inline constexpr const char* kWeight = "output_layer/weight";
inline constexpr const char* kBias = "output_layer/bias";
}  // namespace output_layer

/// Opt-in for a model. For a batch with the request, it may return the layer in place of "output".
class TRAINER_API DefersOutputLayer {
 public:
  virtual ~DefersOutputLayer();
};

/// Opt-in for a loss that takes either of the two.
class TRAINER_API TakesOutputLayer {
 public:
  virtual ~TakesOutputLayer();
  virtual bool takes_output_layer() const = 0;
};

}  // namespace trainer

#pragma once

// A language model's logits, [B, T, vocabulary], are often its largest tensor. If both the model
// and the loss opt in here, text.LanguageModel leaves the model's last linear layer to the loss,
// which can then compute the logits a few rows at a time.

#include <trainer/batch.h>

#include <optional>

namespace trainer {

/// A linear layer that has not been computed yet. It stands for `linear(input, weight, bias)`.
struct OutputLayer {
  at::Tensor input;
  /// If it is frozen, it may have a narrower type than the input.
  at::Tensor weight;
  /// It may be undefined.
  at::Tensor bias;

  /// A batch that has a tensor of this name asks the model for its layer. The value means nothing.
  static constexpr const char* kRequest = "output_layer/request";

  /// What the model then returns, in place of a batch with "output".
  Batch as_result() const {
    Batch result{{kInput, input}, {kWeight, weight}};
    if (bias.defined()) {
      result.set(kBias, bias);
    }
    return result;
  }

  /// The layer in a model's result, if it has one.
  static std::optional<OutputLayer> find_in(const Batch& result) {
    if (!result.contains(kInput)) {
      return std::nullopt;
    }
    return OutputLayer{.input = result[kInput],
                       .weight = result[kWeight],
                       .bias = result.contains(kBias) ? result[kBias] : at::Tensor()};
  }

 private:
  static constexpr const char* kInput = "output_layer/input";
  static constexpr const char* kWeight = "output_layer/weight";
  static constexpr const char* kBias = "output_layer/bias";
};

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

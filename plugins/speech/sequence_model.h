#pragma once

#include <torch/torch.h>
#include <trainer/args.h>

#include <optional>
#include <string>

namespace speech {

struct SequenceOptions {
  std::string cell = "LSTM";
  int64_t inputs = 0;
  int64_t hidden = 0;
  int64_t layers = 1;
  /// With 0, there is no linear layer.
  int64_t outputs = 0;
  std::optional<std::string> activation = {};
  /// Orthogonal and Xavier weights with normal biases, in place of PyTorch's defaults.
  bool weight_init = false;
};

/// An LSTM or a GRU, and then an optional linear layer and an optional activation.
class SequenceModel : public torch::nn::Module {
 public:
  /// What the layers remember of the frames so far.
  struct State {
    std::optional<std::tuple<torch::Tensor, torch::Tensor>> lstm;
    torch::Tensor gru;
  };

  explicit SequenceModel(const SequenceOptions& options);

  /// From the next frames, [N, inputs, T], to [N, outputs, T].
  torch::Tensor forward(const torch::Tensor& input, State& state);

 private:
  void initialize();

  torch::nn::LSTM lstm_{nullptr};
  torch::nn::GRU gru_{nullptr};
  torch::nn::Linear output_{nullptr};
  torch::nn::AnyModule activation_;
};

template <class Options>
void describe_recurrence(trainer::Args<Options>& args) {
  args.field("look_ahead", &Options::look_ahead,
             "The number of future frames that a frame's mask depends on.")
      .min(0)
      .max(1e4);
  args.field("sequence_model", &Options::sequence_model, "The kind of recurrent layer.")
      .choices({"LSTM", "GRU"});
}

template <class Options>
void describe_weight_init(trainer::Args<Options>& args) {
  args.field("weight_init", &Options::weight_init,
             "Start from orthogonal and Xavier weights, and normally distributed biases.");
}

inline void allow_activations(trainer::Rules rules) {
  rules.choices({"Tanh", "ReLU", "ReLU6", "LeakyReLU", "PReLU"});
}

}  // namespace speech

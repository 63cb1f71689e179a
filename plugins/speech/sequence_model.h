#pragma once

#include <torch/torch.h>
#include <trainer/args.h>

#include <optional>
#include <string>

namespace speech {

struct SequenceOptions {
  std::string cell;
  int64_t inputs;
  int64_t hidden;
  int64_t layers;
  int64_t outputs;
  std::optional<std::string> activation;
  /// Orthogonal and Xavier weights with normal biases, in place of PyTorch's defaults.
  bool weight_init;
};

/// An LSTM or a GRU, a linear layer, and an optional activation.
class SequenceModel : public torch::nn::Module {
 public:
  explicit SequenceModel(const SequenceOptions& options);

  /// From [N, inputs, T] to [N, outputs, T].
  torch::Tensor forward(const torch::Tensor& input);

 private:
  void initialize();

  torch::nn::LSTM lstm_{nullptr};
  torch::nn::GRU gru_{nullptr};
  torch::nn::Linear output_{nullptr};
  torch::nn::AnyModule activation_;
};

inline void allow_activations(trainer::Rules rules) {
  rules.choices({"Tanh", "ReLU", "ReLU6", "LeakyReLU", "PReLU"});
}

}  // namespace speech

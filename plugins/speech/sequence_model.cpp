#include "sequence_model.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include "../common/fused.h"

namespace speech {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

/// Without gradients, this many frames of all sequences are read at a time. That bounds the memory
/// of the gates, which for a minute of speech would be several gigabytes.
constexpr int64_t kFramesAtATime = 16384;

nn::AnyModule make_activation(const std::string& name) {
  if (name == "Tanh") {
    return nn::AnyModule(nn::Tanh());
  }
  if (name == "ReLU6") {
    return nn::AnyModule(nn::ReLU6());
  }
  if (name == "LeakyReLU") {
    return nn::AnyModule(nn::LeakyReLU());
  }
  return name == "PReLU" ? nn::AnyModule(nn::PReLU()) : nn::AnyModule(nn::ReLU());
}

}  // namespace

SequenceModel::SequenceModel(const SequenceOptions& options) {
  if (options.cell == "LSTM") {
    lstm_ = register_module(
        "sequence_model",
        nn::LSTM(nn::LSTMOptions(options.inputs, options.hidden).num_layers(options.layers)));
  } else {
    gru_ = register_module(
        "sequence_model",
        nn::GRU(nn::GRUOptions(options.inputs, options.hidden).num_layers(options.layers)));
  }
  if (options.outputs > 0) {
    output_ = register_module("fc_output_layer", nn::Linear(options.hidden, options.outputs));
  }
  if (options.activation) {
    activation_ = make_activation(*options.activation);
    register_module("activate_function", activation_.ptr());
  }
  if (options.weight_init) {
    initialize();
  }
}

void SequenceModel::initialize() {
  for (const Tensor& parameter : lstm_ ? lstm_->parameters() : gru_->parameters()) {
    parameter.dim() > 1 ? nn::init::orthogonal_(parameter) : nn::init::normal_(parameter);
  }
  if (output_) {
    nn::init::xavier_normal_(output_->weight);
    nn::init::normal_(output_->bias);
  }
}

Tensor SequenceModel::forward(const Tensor& input, State& state) {
  Tensor frames = input.permute({2, 0, 1});
  // LibTorch picks oneDNN's LSTM by the input's type, before autocast changes it to one that this
  // processor may lack. The fast kernels' LSTM takes oneDNN's place, and serves bf16 on any.
  if (const auto device = input.device().type(); at::autocast::is_autocast_enabled(device)) {
    const at::ScalarType type = at::autocast::get_autocast_dtype(device);
    const bool is_served =
        lstm_ && input.is_cpu() && type == at::kBFloat16 && common::has_fast_kernels();
    frames = is_served ? frames : frames.to(type);
  }
  // An export must not have a number of pieces that depends on the sizes.
  const std::vector<Tensor> pieces =
      torch::GradMode::is_enabled() || torch::jit::tracer::isTracing()
          ? std::vector{frames}
          : frames.split(std::max<int64_t>(1, kFramesAtATime / frames.size(1)));
  std::vector<Tensor> outputs;
  for (const Tensor& piece : pieces) {
    Tensor hidden;
    if (lstm_) {
      std::tie(hidden, state.lstm) = lstm_(piece.contiguous(), state.lstm);
    } else {
      std::tie(hidden, state.gru) = gru_(piece.contiguous(), state.gru);
    }
    outputs.push_back(output_ ? output_(hidden) : hidden);
  }
  const Tensor output = torch::cat(outputs);
  return (activation_.is_empty() ? output : activation_.forward(output)).permute({1, 2, 0});
}

}  // namespace speech

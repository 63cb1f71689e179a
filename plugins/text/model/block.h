#pragma once

#include <torch/torch.h>

#include "architecture.h"

namespace text {

/// A parameter's first values: as GPT-2's with this deviation, as nn.Linear's, or none at all.
torch::Tensor starting_values(const Architecture& architecture, at::IntArrayRef shape,
                              int64_t inputs, double deviation);
constexpr double kInitialDeviation = 0.02;

struct Norm : torch::nn::Module {
  Norm(const Architecture& architecture, const Architecture::Norm& options);
  torch::Tensor forward(const torch::Tensor& input) const;

  bool centres;
  double epsilon;
  torch::Tensor weight;
  torch::Tensor bias;
};

/// RoPE. Without angles, it changes nothing.
struct Rotation {
  torch::Tensor cosine = {};
  torch::Tensor sine = {};
  /// Whether it turns neighbours, and not each head's first half against its second.
  bool is_interleaved = false;

  torch::Tensor operator()(const torch::Tensor& heads) const;
};

/// What a block needs to know of a forward pass.
struct BlockPass {
  Rotation rotation;
  Architecture::Dropout dropout;
  /// Which keys each query may see. It is undefined where that is all, or all earlier ones.
  torch::Tensor mask = {};
  /// In place of a mask, the lengths of the examples of all rows, each of which attends by itself.
  std::vector<int64_t> lengths = {};
  /// If set, it holds the keys and values of earlier tokens, and gets the new ones.
  torch::Tensor* memory = nullptr;
};

using Activation = std::function<torch::Tensor(const torch::Tensor&)>;
/// A learned one gets its parameters in `owner`.
Activation make_activation(const std::string& name, torch::nn::Module& owner);

struct Projection;
class Mlp;

class Block : public torch::nn::Module {
 public:
  /// With a `sibling`, the block uses that one's MLP.
  Block(const Architecture& architecture, const Activation& activation, const Block* sibling);
  torch::Tensor forward(torch::Tensor stream, const BlockPass& pass) const;

 private:
  torch::Tensor attend(const torch::Tensor& input, const BlockPass& pass) const;

  int64_t head_width_;
  bool is_causal_;
  /// Those of the queries, the keys and the values.
  std::vector<int64_t> widths_;
  std::shared_ptr<Norm> attention_norm_, mlp_norm_;
  std::vector<std::shared_ptr<Projection>> attention_in_;
  std::shared_ptr<Projection> attention_out_;
  std::shared_ptr<Mlp> mlp_;
};

}  // namespace text

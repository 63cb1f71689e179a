#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace text {

/// What the models of this plugin differ in.
struct Architecture {
  /// The names and shapes of the parameters.
  enum class Layout : std::uint8_t {
    kGpt,    ///< GPT-2's: one matrix for queries, keys and values, and each one [inputs, outputs]
    kGpt2,   ///< the same under "transformer", as transformers has it
    kLlama,  ///< a matrix for each, [outputs, inputs], under "model"
  };
  enum class Start : std::uint8_t { kGpt2, kPytorch, kFromFile };

  struct Norm {
    /// "layer", "rms" or "none"
    std::string kind = "layer";
    bool bias = true;
  };
  struct Dropout {
    double embedding = 0;
    double attention = 0;
    double attention_output = 0;
    double mlp_output = 0;
  };
  /// Slows RoPE's frequencies by `factor`. With an `original_context`, only the low ones, as in
  /// Llama 3.
  struct RopeScaling {
    double factor = 1;
    std::optional<double> original_context = {};
    double low_frequency_factor = 1;
    double high_frequency_factor = 4;
  };

  Layout layout = Layout::kGpt;
  Start start = Start::kGpt2;
  int64_t vocab_size = 0;
  int64_t context = 0;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t hidden = 0;

  /// "learned", "rope", "sincos" or "none"
  std::string positions = "learned";
  double rope_base = 10000;
  bool rope_interleaved = false;
  RopeScaling rope_scaling = {};
  bool is_causal = true;
  /// How many tokens each layer's attention sees. It is empty or 0 for all earlier ones.
  std::vector<int64_t> windows = {};

  Norm attention_norm = {};
  Norm mlp_norm = {};
  Norm head_norm = {};
  double norm_epsilon = 1e-5;
  bool qkv_bias = true;
  bool attention_output_bias = true;
  bool mlp_bias = true;
  bool logits_bias = false;

  /// As text.GPT's `mlp` names it, where "gelu" is the approximation by tanh.
  std::string activation = "gelu";
  bool is_gated = false;
  bool shares_mlp = false;
  bool ties_embeddings = true;
  Dropout dropout = {};
};

}  // namespace text

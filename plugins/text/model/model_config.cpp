#include "model_config.h"

namespace text {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 24U;

int64_t size_in(const Json& config, const char* key, std::optional<int64_t> fallback = {},
                int64_t largest = kLargestSize) {
  const Json& value = member(config, key);
  if (value.is_null() && fallback) {
    return *fallback;
  }
  TORCH_CHECK(value.is_number_integer() && value >= 1 && value <= largest, key,
              " must be a whole number from 1 to ", largest, ", and is ", value.dump());
  return value;
}

int64_t layers_in(const Json& config, const char* key) { return size_in(config, key, {}, 4096); }

void require_setting(const Json& config, const char* key, const Json& usual) {
  const Json& value = member(config, key);
  TORCH_CHECK(value.is_null() || value == usual, key, " = ", value.dump().substr(0, 200),
              " is not supported");
}

std::string activation_in(const Json& config, const char* key, const std::string& fallback) {
  const std::map<std::string, std::string> known = {
      {"gelu_new", "gelu"}, {"gelu_pytorch_tanh", "gelu"},
      {"gelu", "gelu_erf"}, {"relu", "relu"},
      {"silu", "silu"},     {"swish", "silu"}};
  const std::string name = member_or(config, key, fallback);
  TORCH_CHECK(known.contains(name), key, " = \"", name, "\" is not supported");
  return known.at(name);
}

Architecture gpt2_of(const Json& config) {
  require_setting(config, "scale_attn_weights", true);
  require_setting(config, "scale_attn_by_inverse_layer_idx", false);
  require_setting(config, "add_cross_attention", false);
  const int64_t width = size_in(config, "n_embd");
  const int64_t heads = size_in(config, "n_head");
  TORCH_CHECK(width % heads == 0, "n_embd must be a multiple of n_head");
  const double residual = member_or(config, "resid_pdrop", 0.1);
  return {.layout = Architecture::Layout::kGpt2,
          .vocab_size = size_in(config, "vocab_size"),
          .context = size_in(config, "n_positions"),
          .layers = layers_in(config, "n_layer"),
          .width = width,
          .heads = heads,
          .kv_heads = heads,
          .head_width = width / heads,
          .hidden = size_in(config, "n_inner", 4 * width),
          .norm_epsilon = member_or(config, "layer_norm_epsilon", 1e-5),
          .activation = activation_in(config, "activation_function", "gelu_new"),
          .ties_embeddings = member_or(config, "tie_word_embeddings", true),
          .dropout = {.embedding = member_or(config, "embd_pdrop", 0.1),
                      .attention = member_or(config, "attn_pdrop", 0.1),
                      .attention_output = residual,
                      .mlp_output = residual}};
}

/// transformers 4 writes rope_theta and rope_scaling, and transformers 5 rope_parameters.
void read_rope(const Json& config, Architecture& architecture) {
  const Json& scaling = member(config, "rope_scaling");
  const Json& rope = scaling.empty() ? member(config, "rope_parameters") : scaling;
  require_setting(config, "partial_rotary_factor", 1);
  require_setting(rope, "partial_rotary_factor", 1);
  architecture.rope_base = member_or(rope, "rope_theta", member_or(config, "rope_theta", 10000.0));
  const auto type = member_or(rope, "rope_type", member_or<std::string>(rope, "type", "default"));
  TORCH_CHECK(type == "default" || type == "linear" || type == "llama3", "the rope_type \"", type,
              "\" is not supported");
  if (type == "linear") {
    architecture.rope_scaling = {.factor = rope.at("factor")};
  } else if (type == "llama3") {
    architecture.rope_scaling = {
        .factor = rope.at("factor"),
        .original_context = rope.at("original_max_position_embeddings").get<double>(),
        .low_frequency_factor = rope.at("low_freq_factor"),
        .high_frequency_factor = rope.at("high_freq_factor")};
  }
}

std::vector<int64_t> windows_of(const Json& config, const std::string& type, int64_t layers) {
  const bool slides =
      type == "mistral" || (type == "qwen2" && member_or(config, "use_sliding_window", false));
  const int64_t window =
      slides ? size_in(config, "sliding_window", config.contains("sliding_window") ? 0 : 4096) : 0;
  std::vector<int64_t> windows(static_cast<std::size_t>(layers), window);
  if (type == "qwen2") {
    const Json& kinds = member(config, "layer_types");
    for (std::size_t layer = 0; layer < windows.size(); ++layer) {
      if (kinds.is_null() ? layer < member_or<std::size_t>(config, "max_window_layers", 28)
                          : kinds.at(layer) != "sliding_attention") {
        windows[layer] = 0;
      }
    }
  }
  return windows;
}

Architecture llama_of(const Json& config, const std::string& type) {
  const int64_t width = size_in(config, "hidden_size");
  const int64_t heads = size_in(config, "num_attention_heads");
  const int64_t layers = layers_in(config, "num_hidden_layers");
  const bool attention_bias = type == "llama" && member_or(config, "attention_bias", false);
  const Architecture::Norm rms{.kind = "rms", .bias = false};
  Architecture architecture{.layout = Architecture::Layout::kLlama,
                            .vocab_size = size_in(config, "vocab_size"),
                            .context = size_in(config, "max_position_embeddings"),
                            .layers = layers,
                            .width = width,
                            .heads = heads,
                            .kv_heads = size_in(config, "num_key_value_heads", heads),
                            .head_width = size_in(config, "head_dim", width / heads),
                            .hidden = size_in(config, "intermediate_size"),
                            .positions = "rope",
                            .windows = windows_of(config, type, layers),
                            .attention_norm = rms,
                            .mlp_norm = rms,
                            .head_norm = rms,
                            .norm_epsilon = member_or(config, "rms_norm_eps", 1e-6),
                            .qkv_bias = attention_bias || type == "qwen2",
                            .attention_output_bias = attention_bias,
                            .mlp_bias = type == "llama" && member_or(config, "mlp_bias", false),
                            .activation = activation_in(config, "hidden_act", "silu"),
                            .is_gated = true,
                            .ties_embeddings = member_or(config, "tie_word_embeddings", false),
                            .dropout = {.attention = member_or(config, "attention_dropout", 0.0)}};
  read_rope(config, architecture);
  return architecture;
}

}  // namespace

Architecture architecture_of(const Json& config) {
  const auto type = member_or<std::string>(config, "model_type", "");
  TORCH_CHECK(
      type == "gpt2" || type == "llama" || type == "mistral" || type == "qwen2",
      "its model_type is \"", type,
      "\", and text.Pretrained builds gpt2, llama, mistral and qwen2\nexport any other model "
      "from Python, and train it with pytorch.Model");
  TORCH_CHECK(member(config, "quantization_config").is_null(),
              "it has a quantization_config, and quantized weights are not supported");
  require_setting(config, "is_causal", true);
  Architecture architecture = type == "gpt2" ? gpt2_of(config) : llama_of(config, type);
  architecture.start = Architecture::Start::kFromFile;
  return architecture;
}

}  // namespace text

#include "decoder.h"

namespace text {
namespace {

struct GptOptions {
  int64_t vocab_size = 256;
  int64_t context = 256;
  int64_t layers = 4;
  int64_t width = 256;
  int64_t heads = 4;
  std::optional<int64_t> kv_heads;
  std::optional<int64_t> hidden;
  std::string positions = "learned";
  std::string norm = "layer";
  std::string mlp = "gelu";
  bool bias = true;
  bool tie_embeddings = true;
  double dropout = 0;
  double rope_base = 10000;
  double norm_epsilon = 1e-5;
  std::optional<std::string> attention_norm;
  std::optional<std::string> mlp_norm;
  std::optional<std::string> head_norm;
  std::optional<std::vector<std::string>> biases;
  std::optional<double> mlp_dropout;
  std::optional<DropoutSchedule> dropout_schedule;
  bool rope_interleaved = false;
  bool share_mlp = false;
  bool bidirectional = false;
  bool pytorch_init = false;

  static void describe(trainer::Args<GptOptions>& args) {
    using O = GptOptions;
    args.field("vocab_size", &O::vocab_size, "The number of tokens in the vocabulary.").min(1);
    args.field("context", &O::context, "The length of the longest sequence, in tokens.").min(2);
    args.field("layers", &O::layers, "The number of transformer blocks.").min(1);
    args.field("width", &O::width, "The size of a token's embedding.").min(1);
    args.field("heads", &O::heads, "The number of attention heads.").min(1);
    args.field("kv_heads", &O::kv_heads,
               "The number of key and value heads. Fewer than heads gives grouped-query attention.")
        .min(1);
    args.field("hidden", &O::hidden,
               "The hidden size of each block's MLP. By default it is 4 times width, or 8/3 times "
               "with SwiGLU.")
        .min(1);
    args.field("positions", &O::positions,
               "How positions are encoded: by a learnt table as in GPT-2, by rotary embeddings, by "
               "a fixed table of sines and cosines, or not at all.")
        .choices({"learned", "rope", "sincos", "none"});
    args.field("norm", &O::norm, "Whether the blocks use LayerNorm, RMSNorm or no norm.")
        .choices({"layer", "rms", "none"});
    args.field("mlp", &O::mlp,
               "The activation in each block's MLP. gelu is GPT-2's approximation, and learned is "
               "a tiny network that all blocks share.")
        .choices({"gelu", "swiglu", "gelu_erf", "relu", "leaky_relu", "tanh", "sigmoid", "silu",
                  "none", "learned"});
    args.field("bias", &O::bias, "Whether the linear layers and LayerNorm have biases.");
    args.field("tie_embeddings", &O::tie_embeddings,
               "Whether the output layer shares its weights with the token embedding.");
    args.field(
            "dropout", &O::dropout,
            "The dropout probability on the embeddings, on attention and on each block's results.")
        .min(0)
        .below(1);
    args.field("rope_base", &O::rope_base,
               "The base of the rotary embeddings' frequencies, often called theta.")
        .above(1);
    args.field("norm_epsilon", &O::norm_epsilon,
               "Epsilon added to the variance in LayerNorm and RMSNorm.")
        .above(0);
    for (const auto& [name, member, place] :
         {std::tuple{"attention_norm", &O::attention_norm, "attention"},
          {"mlp_norm", &O::mlp_norm, "each MLP"},
          {"head_norm", &O::head_norm, "the output layer"}}) {
      args.field(name, member,
                 c10::str("The norm before ", place, ", if it differs from the argument norm."))
          .choices({"layer", "rms", "none"});
    }
    args.field("biases", &O::biases,
               "The parts that have biases, in place of the argument bias. The first two include "
               "their LayerNorm.")
        .choices({"attention", "mlp", "head_norm", "logits"});
    args.field("mlp_dropout", &O::mlp_dropout,
               "The dropout probability on each MLP's result, if it differs from the others.")
        .min(0)
        .below(1);
    args.field(
        "dropout_schedule", &O::dropout_schedule,
        "A dropout probability that changes with the step, in place of the argument dropout.");
    args.field(
        "rope_interleaved", &O::rope_interleaved,
        "Have the rotary embeddings turn neighbouring numbers, and not the two halves of a head.");
    args.field("share_mlp", &O::share_mlp,
               "Have all blocks use one MLP. Each keeps its own norms.");
    args.field(
        "bidirectional", &O::bidirectional,
        "Let each token see the later ones too. That is for encoders, since it gives the next "
        "token away.");
    args.field("pytorch_init", &O::pytorch_init,
               "Start from PyTorch's default initialisation, and not from GPT-2's.");
  }

  Architecture architecture() const {
    TORCH_CHECK(width % heads == 0, "width must be a multiple of heads");
    const auto has_bias = [&](const char* part) {
      return biases ? std::ranges::count(*biases, part) > 0 : bias;
    };
    const bool gated = mlp == "swiglu";
    return {
        .start = pytorch_init ? Architecture::Start::kPytorch : Architecture::Start::kGpt2,
        .vocab_size = vocab_size,
        .context = context,
        .layers = layers,
        .width = width,
        .heads = heads,
        .kv_heads = kv_heads.value_or(heads),
        .head_width = width / heads,
        .hidden = hidden.value_or(gated ? (width + 2) / 3 * 8 : 4 * width),
        .positions = positions,
        .rope_base = rope_base,
        .rope_interleaved = rope_interleaved,
        .is_causal = !bidirectional,
        .attention_norm = {.kind = attention_norm.value_or(norm), .bias = has_bias("attention")},
        .mlp_norm = {.kind = mlp_norm.value_or(norm), .bias = has_bias("mlp")},
        .head_norm = {.kind = head_norm.value_or(norm), .bias = has_bias("head_norm")},
        .norm_epsilon = norm_epsilon,
        .qkv_bias = has_bias("attention"),
        .attention_output_bias = has_bias("attention"),
        .mlp_bias = has_bias("mlp"),
        .logits_bias = biases && has_bias("logits"),
        .activation = gated ? "silu" : mlp,
        .is_gated = gated,
        .shares_mlp = share_mlp,
        .ties_embeddings = tie_embeddings,
        .dropout = {.embedding = dropout,
                    .attention = dropout,
                    .attention_output = dropout,
                    .mlp_output = mlp_dropout.value_or(dropout)}};
  }
};

struct Gpt : Decoder {
  Gpt(const GptOptions& options, const trainer::Context& context)
      : Decoder(options.architecture(),
                {.schedule = options.dropout_schedule,
                 .keeps_mlp_dropout = options.mlp_dropout.has_value()},
                context) {}
};

}  // namespace

void add_gpt(trainer::Registry& registry) {
  registry.add<Gpt, GptOptions>(
      "GPT", "A decoder with GPT-2's parts, or RoPE, RMSNorm, SwiGLU and grouped queries.");
}

}  // namespace text

#include <torch/torch.h>

#include "components.h"

namespace text {
namespace {

namespace nn = torch::nn;
using torch::Tensor;
using trainer::Batch;

constexpr double kInitialDeviation = 0.02;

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

  int64_t head_width() const { return width / heads; }
  int64_t kv_width() const { return kv_heads.value_or(heads) * head_width(); }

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
               "How positions are encoded: by a learnt table as in GPT-2, or by rotary embeddings.")
        .choices({"learned", "rope"});
    args.field("norm", &O::norm, "Whether the blocks use LayerNorm or RMSNorm.")
        .choices({"layer", "rms"});
    args.field("mlp", &O::mlp, "The activation in each block's MLP.").choices({"gelu", "swiglu"});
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
  }
};

/// A linear layer whose weight is [inputs, outputs], as in GPT-2's files.
struct Projection : nn::Module {
  Projection(int64_t inputs, int64_t outputs, bool has_bias, double deviation)
      : weight(register_parameter("weight", deviation * torch::randn({inputs, outputs}))),
        bias(has_bias ? register_parameter("bias", torch::zeros({outputs})) : Tensor()) {}

  Tensor forward(const Tensor& input) const { return torch::linear(input, weight.t(), bias); }

  Tensor weight;
  Tensor bias;
};

struct Norm : nn::Module {
  explicit Norm(const GptOptions& options)
      : centres(options.norm == "layer"),
        epsilon(options.norm_epsilon),
        weight(register_parameter("weight", torch::ones({options.width}))),
        bias(centres && options.bias ? register_parameter("bias", torch::zeros({options.width}))
                                     : Tensor()) {}

  Tensor forward(const Tensor& input) const {
    return centres ? torch::layer_norm(input, weight.sizes(), weight, bias, epsilon)
                   : torch::rms_norm(input, weight.sizes(), weight, epsilon);
  }

  bool centres;
  double epsilon;
  Tensor weight;
  Tensor bias;
};

/// RoPE, which turns each head's first half against its second.
struct Rotation {
  Tensor cosine;
  Tensor sine;

  Tensor operator()(const Tensor& heads) const {
    if (!cosine.defined()) {
      return heads;
    }
    const auto halves = heads.chunk(2, -1);
    return torch::cat(
               {halves[0] * cosine - halves[1] * sine, halves[1] * cosine + halves[0] * sine}, -1)
        .to(heads.dtype());
  }
};

class Block : public nn::Module {
 public:
  explicit Block(const GptOptions& options) : options_(options) {
    const bool gated = options.mlp == "swiglu";
    const int64_t width = options.width;
    const int64_t hidden = options.hidden.value_or(gated ? (width + 2) / 3 * 8 : 4 * width);
    // What is added to the residual stream starts smaller, the more additions there are.
    const double residual = kInitialDeviation / std::sqrt(2 * static_cast<double>(options.layers));
    const auto project = [&](nn::Module& parent, const char* name, int64_t inputs, int64_t outputs,
                             double deviation) {
      return parent.register_module(
          name, std::make_shared<Projection>(inputs, outputs, options.bias, deviation));
    };
    attention_norm_ = register_module("ln_1", std::make_shared<Norm>(options));
    const auto attention = register_module("attn", std::make_shared<nn::Module>("Attention"));
    attention_in_ =
        project(*attention, "c_attn", width, width + (2 * options.kv_width()), kInitialDeviation);
    attention_out_ = project(*attention, "c_proj", width, width, residual);
    mlp_norm_ = register_module("ln_2", std::make_shared<Norm>(options));
    const auto mlp = register_module("mlp", std::make_shared<nn::Module>("MLP"));
    mlp_in_ = project(*mlp, "c_fc", width, gated ? 2 * hidden : hidden, kInitialDeviation);
    mlp_out_ = project(*mlp, "c_proj", hidden, width, residual);
  }

  /// If there is a `memory`, it holds the keys and values of earlier tokens, and gets the new ones.
  Tensor forward(Tensor stream, const Rotation& rotation, Tensor* memory) const {
    stream =
        stream +
        drop(attention_out_->forward(attend(attention_norm_->forward(stream), rotation, memory)));
    const Tensor hidden = mlp_in_->forward(mlp_norm_->forward(stream));
    if (options_.mlp == "gelu") {
      return stream + drop(mlp_out_->forward(torch::gelu(hidden, "tanh")));
    }
    const auto halves = hidden.chunk(2, -1);
    return stream + drop(mlp_out_->forward(torch::silu(halves[0]) * halves[1]));
  }

 private:
  Tensor drop(const Tensor& values) const {
    return torch::dropout(values, options_.dropout, is_training());
  }

  Tensor attend(const Tensor& input, const Rotation& rotation, Tensor* memory) const {
    const auto parts = attention_in_->forward(input).split_with_sizes(
        {options_.width, options_.kv_width(), options_.kv_width()}, -1);
    const auto as_heads = [&](const Tensor& part) {
      return part.unflatten(-1, {-1, options_.head_width()}).transpose(1, 2);
    };
    const Tensor queries = rotation(as_heads(parts[0]));
    Tensor keys = rotation(as_heads(parts[1]));
    Tensor values = as_heads(parts[2]);
    if (memory != nullptr) {
      const Tensor latest = torch::stack({keys, values});
      *memory = memory->defined() ? torch::cat({*memory, latest}, 3) : latest;
      keys = (*memory)[0];
      values = (*memory)[1];
    }
    return torch::scaled_dot_product_attention(queries, keys, values, {},
                                               is_training() ? options_.dropout : 0,
                                               /*is_causal=*/queries.size(2) == keys.size(2), {},
                                               /*enable_gqa=*/keys.size(1) != queries.size(1))
        .transpose(1, 2)
        .flatten(2);
  }

  GptOptions options_;
  std::shared_ptr<Norm> attention_norm_, mlp_norm_;
  std::shared_ptr<Projection> attention_in_, attention_out_, mlp_in_, mlp_out_;
};

/// From tokens in "input", [B, T], to logits in "output", [B, T, vocab_size]. For generating, a
/// batch has "past": first empty, then the last result's, with one new token. Only the last
/// position's logits are then given.
class Gpt : public trainer::Model, public HasLimits {
 public:
  explicit Gpt(const GptOptions& options) : options_(options) {
    TORCH_CHECK(
        options.width % options.heads == 0 && options.heads % options.kv_heads.value_or(1) == 0,
        "width must be a multiple of heads, and heads of kv_heads");
    TORCH_CHECK(options.positions != "rope" || options.head_width() % 2 == 0,
                "RoPE needs width / heads to be even");
    tokens_ = register_module("wte", make_table(options.vocab_size));
    if (options.positions == "learned") {
      positions_ = register_module("wpe", make_table(options.context));
    }
    for (int64_t layer = 0; layer < options.layers; ++layer) {
      blocks_->push_back(std::make_shared<Block>(options));
    }
    register_module("h", blocks_);
    norm_ = register_module("ln_f", std::make_shared<Norm>(options));
    head_ = options.tie_embeddings ? tokens_
                                   : register_module("lm_head", make_table(options.vocab_size));
  }

  int64_t vocab_size() const override { return options_.vocab_size; }
  int64_t context() const override { return options_.context; }

  Batch forward(const Batch& batch) override {
    const Tensor& input = batch["input"];
    const bool generating = batch.contains("past");
    const bool continues = generating && batch["past"].numel() > 0;
    std::vector<Tensor> memories =
        continues ? batch["past"].unbind() : std::vector<Tensor>(blocks_->size());
    const int64_t start = continues ? memories.front().size(3) : 0;
    TORCH_CHECK(input.dim() == 2 && start + input.size(1) <= context() &&
                    (!continues || input.size(1) == 1),
                "the input must be [B, T] with T up to the context of ", context(), ", and is ",
                input.sizes());

    Tensor stream = tokens_(input);
    Rotation rotation;
    if (positions_) {
      stream = stream + positions_->weight.narrow(0, start, input.size(1));
    } else {
      const auto reals = stream.options().dtype(torch::kFloat);
      const Tensor rates =
          torch::pow(options_.rope_base,
                     torch::arange(0, options_.head_width(), 2, reals) / -options_.head_width());
      const Tensor angles = torch::arange(start, start + input.size(1), reals).unsqueeze(1) * rates;
      rotation = {.cosine = angles.cos(), .sine = angles.sin()};
    }
    stream = torch::dropout(stream, options_.dropout, is_training());
    for (std::size_t layer = 0; layer < blocks_->size(); ++layer) {
      stream = blocks_->at<Block>(layer).forward(stream, rotation,
                                                 generating ? &memories[layer] : nullptr);
    }
    Batch result{{"output", torch::linear(norm_->forward(generating ? stream.slice(1, -1) : stream),
                                          head_->weight)}};
    if (generating) {
      result.set("past", torch::stack(memories));
    }
    return result;
  }

 private:
  nn::Embedding make_table(int64_t rows) const {
    return nn::Embedding(nn::EmbeddingOptions(rows, options_.width)
                             ._weight(kInitialDeviation * torch::randn({rows, options_.width})));
  }

  GptOptions options_;
  nn::Embedding tokens_{nullptr}, positions_{nullptr}, head_{nullptr};
  nn::ModuleList blocks_;
  std::shared_ptr<Norm> norm_;
};

}  // namespace

void add_gpt(trainer::Registry& registry) {
  registry.add<Gpt, GptOptions>(
      "GPT", "A decoder with GPT-2's parts, or RoPE, RMSNorm, SwiGLU and grouped queries.");
}

}  // namespace text

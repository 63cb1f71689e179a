#include "block.h"

#include <trainer/pretrained.h>

#include <numeric>

#include "../../common/fused.h"

namespace text {

namespace nn = torch::nn;
using torch::Tensor;

struct Projection : nn::Module {
  virtual Tensor forward(const Tensor& input) const { return torch::linear(input, weight, bias); }

  Tensor weight;
  Tensor bias;
};

namespace {

struct TransposedProjection : Projection, trainer::HasTransposedWeight {
  Tensor forward(const Tensor& input) const override {
    return torch::linear(input, weight.t(), bias);
  }
};

bool is_llama(const Architecture& architecture) {
  return architecture.layout == Architecture::Layout::kLlama;
}

/// Registers linear layers in one module.
struct Projections {
  const Architecture* architecture;
  nn::Module* owner;

  std::shared_ptr<Projection> add(const char* name, int64_t inputs, int64_t outputs, bool has_bias,
                                  bool ends_branch = false) const {
    // What is added to the residual stream starts smaller, the more additions there are.
    const double deviation =
        kInitialDeviation /
        (ends_branch ? std::sqrt(2 * static_cast<double>(architecture->layers)) : 1);
    const bool is_plain = is_llama(*architecture);
    const auto layer =
        is_plain ? std::make_shared<Projection>() : std::make_shared<TransposedProjection>();
    layer->weight = layer->register_parameter(
        "weight",
        starting_values(*architecture, {is_plain ? outputs : inputs, is_plain ? inputs : outputs},
                        inputs, deviation));
    if (has_bias) {
      layer->bias =
          layer->register_parameter("bias", starting_values(*architecture, {outputs}, inputs, 0));
    }
    return owner->register_module(name, layer);
  }
};

/// Results of these widths, from one layer for each or from one for all.
std::vector<Tensor> project(const std::vector<std::shared_ptr<Projection>>& layers,
                            const Tensor& input, const std::vector<int64_t>& widths) {
  if (layers.size() < widths.size()) {
    return layers.front()->forward(input).split_with_sizes(widths, -1);
  }
  std::vector<Tensor> results;
  results.reserve(layers.size());
  for (const auto& layer : layers) {
    results.push_back(layer->forward(input));
  }
  return results;
}

}  // namespace

Tensor starting_values(const Architecture& architecture, at::IntArrayRef shape, int64_t inputs,
                       double deviation) {
  if (architecture.start == Architecture::Start::kFromFile) {
    return torch::zeros({}).expand(shape);
  }
  if (architecture.start == Architecture::Start::kPytorch) {
    const double bound = 1 / std::sqrt(static_cast<double>(inputs));
    return torch::empty(shape).uniform_(-bound, bound);
  }
  return deviation == 0 ? torch::zeros(shape) : deviation * torch::randn(shape);
}

Norm::Norm(const Architecture& architecture, const Architecture::Norm& options)
    : centres(options.kind == "layer"), epsilon(architecture.norm_epsilon) {
  if (options.kind != "none") {
    weight = register_parameter("weight", torch::ones({architecture.width}));
  }
  if (centres && options.bias) {
    bias = register_parameter("bias", torch::zeros({architecture.width}));
  }
}

Tensor Norm::forward(const Tensor& input) const {
  if (!weight.defined()) {
    return input;
  }
  return centres ? torch::layer_norm(input, weight.sizes(), weight, bias, epsilon)
                 : torch::rms_norm(input, weight.sizes(), weight, epsilon);
}

Tensor Rotation::operator()(const Tensor& heads) const {
  if (!cosine.defined()) {
    return heads;
  }
  if (Tensor turned = is_interleaved
                          ? Tensor()
                          : common::fused("trainer::rope", {heads, cosine, sine, cosine.size(-1),
                                                            /*as_transformers=*/false});
      turned.defined()) {
    return turned;
  }
  const auto parts = is_interleaved ? heads.unflatten(-1, {-1, 2}).unbind(-1) : heads.chunk(2, -1);
  const std::vector turned = {parts[0] * cosine - parts[1] * sine,
                              parts[1] * cosine + parts[0] * sine};
  return (is_interleaved ? torch::stack(turned, -1).flatten(-2) : torch::cat(turned, -1))
      .to(heads.dtype());
}

Activation make_activation(const std::string& name, nn::Module& owner) {
  if (name == "learned") {
    constexpr int64_t kUnits = 10;
    const auto net = owner.register_module(
        "activation", nn::Sequential(nn::Linear(1, kUnits), nn::ReLU(), nn::Linear(kUnits, 1)));
    return [net](const Tensor& values) { return net->forward(values.unsqueeze(-1)).squeeze(-1); };
  }
  const std::map<std::string, Activation> fixed = {
      {"gelu", [](const Tensor& values) { return torch::gelu(values, "tanh"); }},
      {"gelu_erf", [](const Tensor& values) { return torch::gelu(values); }},
      {"relu", torch::relu},
      {"leaky_relu", [](const Tensor& values) { return torch::leaky_relu(values); }},
      {"tanh", torch::tanh},
      {"sigmoid", torch::sigmoid},
      {"silu", torch::silu},
      {"none", std::identity()}};
  return fixed.at(name);
}

class Mlp : public nn::Module {
 public:
  Mlp(const Architecture& architecture, Activation activation)
      : activation_(std::move(activation)),
        is_swiglu_(architecture.is_gated && architecture.activation == "silu"),
        widths_(architecture.is_gated ? 2 : 1, architecture.hidden) {
    const Projections layers{.architecture = &architecture, .owner = this};
    const int64_t width = architecture.width;
    const int64_t hidden = architecture.hidden;
    const bool bias = architecture.mlp_bias;
    if (is_llama(architecture)) {
      in_ = {layers.add("gate_proj", width, hidden, bias),
             layers.add("up_proj", width, hidden, bias)};
    } else {
      in_ = {layers.add("c_fc", width, std::ssize(widths_) * hidden, bias)};
    }
    out_ = layers.add(is_llama(architecture) ? "down_proj" : "c_proj", hidden, width, bias,
                      /*ends_branch=*/true);
  }

  Tensor forward(const Tensor& input) const {
    const std::vector<Tensor> hidden = project(in_, input, widths_);
    if (const Tensor both =
            is_swiglu_ ? common::fused("trainer::swiglu", {hidden[0], hidden[1]}) : Tensor();
        both.defined()) {
      return out_->forward(both);
    }
    const Tensor active = activation_(hidden.front());
    return out_->forward(hidden.size() == 1 ? active : active * hidden.back());
  }

 private:
  Activation activation_;
  bool is_swiglu_;
  std::vector<int64_t> widths_;
  std::vector<std::shared_ptr<Projection>> in_;
  std::shared_ptr<Projection> out_;
};

Block::Block(const Architecture& architecture, const Activation& activation, const Block* sibling)
    : head_width_(architecture.head_width),
      is_causal_(architecture.is_causal),
      widths_({architecture.heads * head_width_, architecture.kv_heads * head_width_,
               architecture.kv_heads * head_width_}) {
  const bool llama = is_llama(architecture);
  const int64_t width = architecture.width;
  const bool bias = architecture.qkv_bias;
  attention_norm_ =
      register_module(llama ? "input_layernorm" : "ln_1",
                      std::make_shared<Norm>(architecture, architecture.attention_norm));
  const Projections layers{
      .architecture = &architecture,
      .owner = register_module(llama ? "self_attn" : "attn", std::make_shared<Module>("Attention"))
                   .get()};
  if (llama) {
    attention_in_ = {layers.add("q_proj", width, widths_[0], bias),
                     layers.add("k_proj", width, widths_[1], bias),
                     layers.add("v_proj", width, widths_[2], bias)};
  } else {
    attention_in_ = {
        layers.add("c_attn", width, std::reduce(widths_.begin(), widths_.end()), bias)};
  }
  attention_out_ = layers.add(llama ? "o_proj" : "c_proj", widths_[0], width,
                              architecture.attention_output_bias, /*ends_branch=*/true);
  mlp_norm_ = register_module(llama ? "post_attention_layernorm" : "ln_2",
                              std::make_shared<Norm>(architecture, architecture.mlp_norm));
  mlp_ = register_module(
      "mlp", sibling == nullptr ? std::make_shared<Mlp>(architecture, activation) : sibling->mlp_);
}

Tensor Block::forward(Tensor stream, const BlockPass& pass) const {
  stream = stream +
           torch::dropout(attention_out_->forward(attend(attention_norm_->forward(stream), pass)),
                          pass.dropout.attention_output, /*train=*/true);
  return stream + torch::dropout(mlp_->forward(mlp_norm_->forward(stream)), pass.dropout.mlp_output,
                                 /*train=*/true);
}

Tensor Block::attend(const Tensor& input, const BlockPass& pass) const {
  const std::vector<Tensor> parts = project(attention_in_, input, widths_);
  const auto as_heads = [&](const Tensor& part) {
    return part.unflatten(-1, {-1, head_width_}).transpose(1, 2);
  };
  const Tensor queries = pass.rotation(as_heads(parts[0]));
  Tensor keys = pass.rotation(as_heads(parts[1]));
  Tensor values = as_heads(parts[2]);
  if (Tensor* memory = pass.memory) {
    const Tensor latest = torch::stack({keys, values});
    *memory = memory->defined() ? torch::cat({*memory, latest}, 3) : latest;
    keys = (*memory)[0];
    values = (*memory)[1];
  }
  const bool has_mask = pass.mask.defined();
  const auto attention = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
    return torch::scaled_dot_product_attention(
               query, key, value, has_mask ? std::optional(pass.mask) : std::nullopt,
               pass.dropout.attention, is_causal_ && !has_mask && query.size(2) == key.size(2), {},
               /*enable_gqa=*/key.size(1) != query.size(1))
        .transpose(1, 2);
  };
  if (pass.lengths.empty()) {
    return attention(queries, keys, values).flatten(2);
  }
  const auto by_example = [&](const Tensor& heads) {
    return heads.transpose(1, 2).flatten(0, 1).unsqueeze(0).transpose(1, 2).split_with_sizes(
        pass.lengths, 2);
  };
  const std::array split = {by_example(queries), by_example(keys), by_example(values)};
  std::vector<Tensor> results;
  results.reserve(pass.lengths.size());
  for (std::size_t example = 0; example < pass.lengths.size(); ++example) {
    results.push_back(attention(split[0][example], split[1][example], split[2][example]));
  }
  return torch::cat(results, 1).view({input.size(0), input.size(1), -1});
}

}  // namespace text

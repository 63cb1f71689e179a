#include "decoder.h"

#include <numbers>

namespace text {

using torch::Tensor;

namespace {

std::vector<int64_t> example_lengths(const Tensor& positions) {
  const Tensor all = positions.to(torch::kLong).contiguous();
  std::vector<int64_t> lengths;
  for (int64_t at = 0;
       const int64_t position : std::span(all.const_data_ptr<int64_t>(), all.numel())) {
    if (at++ % all.size(1) == 0 || position == 0) {
      lengths.push_back(0);
    }
    ++lengths.back();
  }
  return lengths;
}

}  // namespace

Decoder::Decoder(Architecture architecture, Scheduled dropout, const trainer::Context& context)
    : architecture_(std::move(architecture)), scheduled_(std::move(dropout)), context_(context) {
  const Architecture& own = architecture_;
  TORCH_CHECK(own.heads % own.kv_heads == 0, "heads must be a multiple of kv_heads");
  TORCH_CHECK(own.positions != "rope" || own.head_width % 2 == 0,
              "RoPE needs width / heads to be even");
  if (const auto& schedule = scheduled_.schedule) {
    TORCH_CHECK(schedule->end_step.value_or(INT64_MAX) > schedule->start_step,
                "dropout_schedule.end_step must be after its start_step");
  }
  const bool llama = own.layout == Architecture::Layout::kLlama;
  Module& body =
      own.layout == Architecture::Layout::kGpt
          ? *this
          : *register_module(llama ? "model" : "transformer", std::make_shared<Module>("Decoder"));
  tokens_ = body.register_module(llama ? "embed_tokens" : "wte",
                                 make_table(own.vocab_size, own.ties_embeddings));
  if (own.positions == "learned") {
    positions_ = body.register_module("wpe", make_table(own.context, /*is_head=*/false));
  }
  const Activation activation = make_activation(own.activation, body);
  for (int64_t layer = 0; layer < own.layers; ++layer) {
    const Block* sibling = own.shares_mlp && layer > 0 ? &blocks_->at<Block>(0) : nullptr;
    blocks_->push_back(std::make_shared<Block>(own, activation, sibling));
  }
  body.register_module(llama ? "layers" : "h", blocks_);
  norm_ = body.register_module(llama ? "norm" : "ln_f", std::make_shared<Norm>(own, own.head_norm));

  head_weight_ = tokens_->weight;
  if (own.ties_embeddings && !own.logits_bias) {
    return;
  }
  const auto head = register_module("lm_head", std::make_shared<Module>("Head"));
  if (!own.ties_embeddings) {
    head_weight_ = head->register_parameter(
        "weight", starting_values(own, {own.vocab_size, own.width}, own.width, kInitialDeviation));
  }
  if (own.logits_bias) {
    head_bias_ =
        head->register_parameter("bias", starting_values(own, {own.vocab_size}, own.width, 0));
  }
}

torch::nn::Embedding Decoder::make_table(int64_t rows, bool is_head) const {
  const int64_t width = architecture_.width;
  return torch::nn::Embedding(
      torch::nn::EmbeddingOptions(rows, width)
          ._weight(architecture_.start == Architecture::Start::kPytorch && !is_head
                       ? torch::randn({rows, width})
                       : starting_values(architecture_, {rows, width}, width, kInitialDeviation)));
}

Architecture::Dropout Decoder::dropout() const {
  if (!is_training()) {
    return {};
  }
  if (!scheduled_.schedule) {
    return architecture_.dropout;
  }
  const double share = scheduled_.schedule->at(context_.progress());
  return {.embedding = share,
          .attention = share,
          .attention_output = share,
          .mlp_output = scheduled_.keeps_mlp_dropout ? architecture_.dropout.mlp_output : share};
}

/// In fp32, and in transformers' order of operations, since late positions magnify any rounding.
Tensor Decoder::angles_at(const Tensor& positions, int64_t width, double base) const {
  const auto reals = positions.options().dtype(torch::kFloat);
  Tensor rates = 1 / torch::pow(base, torch::arange(0, width, 2, reals) / width);
  const Architecture::RopeScaling& scaling = architecture_.rope_scaling;
  if (const auto& original = scaling.original_context) {
    const Tensor turns = rates * (*original / (2 * std::numbers::pi));
    const Tensor kept = ((turns - scaling.low_frequency_factor) /
                         (scaling.high_frequency_factor - scaling.low_frequency_factor))
                            .clamp(0, 1);
    rates = (1 - kept) * rates / scaling.factor + kept * rates;
  } else if (scaling.factor != 1) {
    rates = rates / scaling.factor;
  }
  return positions.to(torch::kFloat).unsqueeze(-1) * rates;
}

Tensor Decoder::mask_for(const trainer::Batch& batch, int64_t start, int64_t window) const {
  const Tensor input = batch["input"];
  const int64_t keys = start + input.size(1);
  const bool slides = window > 0 && window < keys;
  if (!slides && !batch.contains("positions")) {
    return {};
  }
  const Tensor places = torch::arange(keys, input.options().dtype(torch::kLong));
  const Tensor distances = places.slice(0, start).unsqueeze(1) - places;
  Tensor mask = distances >= (architecture_.is_causal ? 0 : -keys);
  if (slides) {
    mask = mask.logical_and(distances < window);
  }
  if (batch.contains("positions")) {
    const Tensor firsts = places - batch["positions"];
    mask = mask.logical_and(firsts.unsqueeze(2) == firsts.unsqueeze(1)).unsqueeze(1);
  }
  // Attention would make and keep this form again in each layer.
  return torch::zeros_like(mask, torch::kFloat).masked_fill(mask.logical_not(), -INFINITY);
}

trainer::Batch Decoder::forward(const trainer::Batch& batch) {
  const Architecture& own = architecture_;
  const Tensor& input = batch["input"];
  const bool generating = batch.contains("past");
  const bool remembers = generating && own.is_causal;
  const bool continues = remembers && batch["past"].numel() > 0;
  std::vector<Tensor> memories =
      continues ? batch["past"].unbind() : std::vector<Tensor>(blocks_->size());
  const int64_t start = continues ? memories.front().size(3) : 0;
  TORCH_CHECK(
      input.dim() == 2 && start + input.size(1) <= context() && (!continues || input.size(1) == 1),
      "the input must be [B, T] with T up to the context of ", context(), ", and is ",
      input.sizes());

  const Tensor positions =
      batch.contains("positions")
          ? batch["positions"]
          : torch::arange(start, start + input.size(1), input.options().dtype(torch::kLong))
                .unsqueeze(0);
  BlockPass pass;
  pass.dropout = dropout();
  Tensor stream = tokens_(input);
  if (positions_) {
    stream = stream + positions_(positions);
  } else if (own.positions == "sincos") {
    const Tensor angles = angles_at(positions, own.width, 10000);
    stream =
        stream + torch::stack({angles.sin(), angles.cos()}, -1).flatten(-2).slice(-1, 0, own.width);
  } else if (own.positions == "rope") {
    const Tensor angles = angles_at(positions, own.head_width, own.rope_base).unsqueeze(1);
    pass.rotation = {
        .cosine = angles.cos(), .sine = angles.sin(), .is_interleaved = own.rope_interleaved};
  }
  stream = torch::dropout(stream, pass.dropout.embedding, /*train=*/true);
  // That is much less work than a mask. But a GPU would have to wait for the lengths, and an export
  // would fix them.
  if (batch.contains("positions") && input.is_cpu() && is_training() &&
      std::ranges::all_of(own.windows,
                          [&](int64_t window) { return window == 0 || window >= input.size(1); })) {
    pass.lengths = example_lengths(positions);
  }
  std::map<int64_t, Tensor> masks;
  for (std::size_t layer = 0; layer < blocks_->size(); ++layer) {
    const int64_t window = own.windows.empty() ? 0 : own.windows[layer];
    if (!masks.contains(window) && pass.lengths.empty()) {
      masks[window] = mask_for(batch, start, window);
    }
    pass.mask = masks[window];
    pass.memory = remembers ? &memories[layer] : nullptr;
    stream = blocks_->at<Block>(layer).forward(stream, pass);
  }
  if (batch.contains(trainer::OutputLayer::kRequest) && !generating) {
    const trainer::OutputLayer head{
        .input = norm_->forward(stream), .weight = head_weight_, .bias = head_bias_};
    return head.as_result();
  }
  trainer::Batch result{
      {"output", torch::linear(norm_->forward(generating ? stream.slice(1, -1) : stream),
                               head_weight_, head_bias_)}};
  if (remembers) {
    result.set("past", torch::stack(memories));
  }
  return result;
}

}  // namespace text

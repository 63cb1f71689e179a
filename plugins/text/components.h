#pragma once

#include <ATen/ATen.h>
#include <trainer/plugin.h>
#include <trainer/pretrained.h>

#include <span>

#include "../common/ignored_class.h"

namespace text {

constexpr int64_t kIgnored = common::kIgnoredClass;

/// What the trainer checks at the start, if the model says it.
class HasLimits {
 public:
  virtual ~HasLimits() = default;
  virtual int64_t vocab_size() const = 0;
  virtual int64_t context() const = 0;
};

/// Throws if the model lacks some of a tokenizer's tokens, and warns if it seems made for another.
inline void require_vocabulary(int64_t tokens, const HasLimits& model,
                               const trainer::Context& context) {
  const std::string sizes = c10::str("the tokenizer has ", tokens,
                                     " tokens, and the model's vocab_size is ", model.vocab_size());
  TORCH_CHECK(tokens <= model.vocab_size(), sizes);
  // Vocabularies are often padded to a round size, but never to several times their own, and a
  // published one by only a few hundred.
  constexpr int64_t kMostPadding = 512;
  const bool is_off = dynamic_cast<const trainer::Pretrained*>(&model) != nullptr
                          ? model.vocab_size() > tokens + kMostPadding ||
                                (tokens == 256 && model.vocab_size() > tokens)
                          : model.vocab_size() > 2 * tokens;
  if (is_off && context.rank() == 0) {
    context.warn(
        sizes +
        "; if the model was trained with another tokenizer, name that one in tokenizer.model");
  }
}

/// A dataset that can tell whether it fits a model.
class FitsModel {
 public:
  virtual ~FitsModel() = default;
  /// Throws if it does not; and from then on, for a token that the model lacks.
  virtual void require_fit(const HasLimits& model, const trainer::Context& context) const = 0;
};

/// Checks each dataset that can tell, also inside a wrapper such as data.Split.
inline void require_fit(const trainer::Dataset* dataset, const HasLimits& model,
                        const trainer::Context& context) {
  if (const auto* tokens = dynamic_cast<const FitsModel*>(dataset)) {
    tokens->require_fit(model, context);
  } else if (const auto* wrapper = dynamic_cast<const trainer::WrapsDatasets*>(dataset)) {
    for (const trainer::Dataset* inner : wrapper->wrapped()) {
      require_fit(inner, model, context);
    }
  }
}

/// Samples whose tensors have the same shapes, as a batch.
inline trainer::Batch stacked(std::span<const trainer::Batch> samples) {
  trainer::Batch batch;
  for (const auto& entry : samples.front().tensors()) {
    std::vector<at::Tensor> rows;
    rows.reserve(samples.size());
    for (const trainer::Batch& sample : samples) {
      rows.push_back(sample[entry.first]);
    }
    batch.set(entry.first, at::stack(rows));
  }
  return batch;
}

void add_gpt(trainer::Registry& registry);
void add_language_model(trainer::Registry& registry);
void add_multiple_choice(trainer::Registry& registry);
void add_pretrained(trainer::Registry& registry);
void add_perplexity(trainer::Registry& registry);
void add_tokens(trainer::Registry& registry);

}  // namespace text

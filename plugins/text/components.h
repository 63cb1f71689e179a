#pragma once

#include <trainer/plugin.h>

namespace text {

/// A target that counts for nothing, as in std.cross_entropy.
constexpr int64_t kIgnored = -100;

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
  // Vocabularies are often padded to a round size, but never to several times their own.
  if (model.vocab_size() > 2 * tokens && context.rank() == 0) {
    context.warn(sizes +
                 "; if the model was trained with another tokenizer, give it .bin files of that "
                 "one's tokens");
  }
}

/// A dataset that can tell whether it fits a model.
class FitsModel {
 public:
  virtual ~FitsModel() = default;
  /// Throws if it does not; and from then on, for a token that the model lacks.
  virtual void require_fit(const HasLimits& model, const trainer::Context& context) const = 0;
};

void add_gpt(trainer::Registry& registry);
void add_language_model(trainer::Registry& registry);
void add_perplexity(trainer::Registry& registry);
void add_tokens(trainer::Registry& registry);

}  // namespace text

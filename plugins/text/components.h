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

/// A dataset that can tell whether it fits a model.
class FitsModel {
 public:
  virtual ~FitsModel() = default;
  /// Throws if it does not; and from then on, for a token that the model lacks.
  virtual void require_fit(const HasLimits& model) const = 0;
};

void add_gpt(trainer::Registry& registry);
void add_language_model(trainer::Registry& registry);
void add_perplexity(trainer::Registry& registry);
void add_tokens(trainer::Registry& registry);

}  // namespace text

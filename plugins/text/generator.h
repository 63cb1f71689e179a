#pragma once

#include "components.h"
#include "json_file.h"
#include "tokenizer/tokenizer.h"

namespace text {

struct GeneratorOptions {
  int64_t new_tokens = 200;
  double temperature = 0.8;
  std::optional<int64_t> top_k = 40;
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<GeneratorOptions>& args) {
    using O = GeneratorOptions;
    args.field("new_tokens", &O::new_tokens,
               "The number of tokens that --predict adds to a prompt.")
        .min(1);
    args.field("temperature", &O::temperature,
               "The sampling temperature of --predict. With 0, it takes the likeliest token.")
        .min(0);
    args.field("top_k", &O::top_k, "--predict samples from only this many likeliest tokens.")
        .min(1);
    args.section("tokenizer", &O::tokenizer, "How text is turned into tokens.");
  }
};

/// Continues the prompts of --predict.
class Generator {
 public:
  /// `limits` is null for a model that does not tell them.
  Generator(const GeneratorOptions& options, const trainer::Context& context,
            const HasLimits* limits);

  /// Writes the prompt and its continuation: as text, or for a file of tokens, as tokens. Each
  /// record of a JSONL file gets its continuation as "generated".
  void predict(trainer::Prediction& prediction);

 private:
  std::string answer(const Json& record);
  std::string continuation(const std::string& prompt, std::vector<int> start,
                           const std::string& marker) const;
  std::vector<int> extend(std::vector<int> tokens, int64_t choices,
                          const std::function<bool(const std::vector<int>&)>& is_complete) const;
  int draw(const at::Tensor& logits) const;

  GeneratorOptions options_;
  Tokenizer tokenizer_;
  trainer::Context context_;
  trainer::ModelRef model_;
  const HasLimits* limits_;
  bool has_warned_ = false;
};

}  // namespace text

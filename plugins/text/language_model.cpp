#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <sstream>

#include "components.h"
#include "text_file.h"
#include "token_file.h"
#include "tokenizer.h"

namespace text {
namespace {

using torch::Tensor;
using trainer::Batch;

struct LanguageModelOptions {
  int64_t new_tokens = 200;
  double temperature = 0.8;
  std::optional<int64_t> top_k = 40;
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<LanguageModelOptions>& args) {
    using O = LanguageModelOptions;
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

std::string read_prompt(const fs::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  TORCH_CHECK(stream, "it cannot be read: ", c10::utils::str_error(errno));
  std::ostringstream all;
  all << stream.rdbuf();
  std::string prompt = all.str();
  check_text(prompt, file);
  // Editors and echo end a file with a line break, which is no part of the sentence to go on with.
  for (const char last : {'\n', '\r'}) {
    if (prompt.ends_with(last)) {
      prompt.pop_back();
    }
  }
  return prompt;
}

void write_file(const fs::path& file, std::string_view bytes) {
  TORCH_CHECK(std::ofstream(file, std::ios::binary) << bytes << std::flush,
              "cannot write the result: ", c10::utils::str_error(errno));
}

class LanguageModel : public trainer::Trainer, public trainer::Predicts, public trainer::Stateless {
 public:
  LanguageModel(const LanguageModelOptions& options, const trainer::Context& context)
      : options_(options),
        tokenizer_(options.tokenizer),
        context_(context),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()),
        limits_(dynamic_cast<const HasLimits*>(&*model_)) {
    for (const trainer::Dataset* dataset :
         {context.train_dataset(), context.validation_dataset()}) {
      if (const auto* tokens = dynamic_cast<const FitsModel*>(dataset);
          tokens != nullptr && limits_ != nullptr) {
        tokens->require_fit(*limits_, context);
      }
    }
  }

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) { return loss_(model_(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = model_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  /// Writes the prompt and its continuation: as text, or for a file of tokens, as tokens.
  void predict(trainer::Prediction& prediction) override {
    if (holds_tokens(prediction.input())) {
      const Tensor given = map_tokens(prediction.input());
      const Tensor prompt = given.to(torch::kInt);
      const auto* first = prompt.const_data_ptr<int>();
      const bool is_narrow = given.element_size() <= 2;
      const int64_t choices = is_narrow ? UINT16_MAX + 1 : INT_MAX;
      const Tensor tokens =
          torch::tensor(extend({first, first + prompt.numel()}, choices, std::nullopt))
              .to(is_narrow ? torch::kUInt16 : torch::kUInt32);
      write_file(prediction.output(is_narrow ? ".bin" : ".u32"),
                 {static_cast<const char*>(tokens.const_data_ptr()), tokens.nbytes()});
      return;
    }
    if (limits_ != nullptr) {
      require_vocabulary(tokenizer_.size(), *limits_, context_);
    }
    const std::string prompt = read_prompt(prediction.input());
    if (!is_utf8(prompt)) {
      context_.warn(prediction.input().string() +
                    " has bytes that are not UTF-8; save it as UTF-8");
    }
    write_file(
        prediction.output(".txt"),
        tokenizer_.decode(extend(tokenizer_.encode(prompt), tokenizer_.size(), tokenizer_.end())));
  }

 private:
  /// Adds tokens under `choices`, until there are enough or `end` is drawn.
  std::vector<int> extend(std::vector<int> tokens, int64_t choices, std::optional<int> end) const {
    TORCH_CHECK(!tokens.empty(), "the prompt is empty");
    const int64_t window = limits_ == nullptr ? INT64_MAX : limits_->context();
    TORCH_CHECK(std::ranges::min(tokens) >= 0 &&
                    (limits_ == nullptr || std::ranges::max(tokens) < limits_->vocab_size()),
                "the prompt has a token past the model's vocab_size");
    int64_t first = std::max<int64_t>(0, std::ssize(tokens) - window);
    Tensor past;
    for (int64_t added = 0; added < options_.new_tokens; ++added) {
      // Starting again from half a window costs far less than sliding it by each token.
      if (std::ssize(tokens) - first > window) {
        first = std::ssize(tokens) - (window / 2);
        past.reset();
      }
      const std::vector<int64_t> unseen(past.defined() ? tokens.end() - 1 : tokens.begin() + first,
                                        tokens.end());
      const Batch output =
          model_({{"input", torch::tensor(unseen).unsqueeze(0).to(context_.device())},
                  {"past", past.defined() ? past : torch::empty({0})}});
      past = output.contains("past") ? output["past"] : Tensor();
      const int token = draw(output["output"][0][-1].slice(0, 0, choices).to(torch::kDouble));
      if (token == end) {
        break;
      }
      tokens.push_back(token);
    }
    return tokens;
  }

  int draw(const Tensor& logits) const {
    if (options_.temperature == 0) {
      return logits.argmax().item<int>();
    }
    const auto [best, tokens] =
        logits.topk(std::min(options_.top_k.value_or(logits.numel()), logits.numel()));
    return tokens[(best / options_.temperature).softmax(0).multinomial(1).item<int64_t>()]
        .item<int>();
  }

  LanguageModelOptions options_;
  Tokenizer tokenizer_;
  trainer::Context context_;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
  const HasLimits* limits_;
};

}  // namespace

void add_language_model(trainer::Registry& registry) {
  registry.add<LanguageModel, LanguageModelOptions>(
      "LanguageModel", "Trains on the next token, and continues prompts.");
}

}  // namespace text

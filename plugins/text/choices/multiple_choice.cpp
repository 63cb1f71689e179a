#include <torch/torch.h>

#include <atomic>

#include "../../common/files.h"
#include "../../common/fingerprint.h"
#include "../components.h"
#include "../json_lines.h"
#include "../tokenizer/tokenizer.h"
#include "../tokenizer/unicode.h"
#include "questions.h"
#include "scores.h"

namespace text {
namespace {

struct MultipleChoiceOptions {
  trainer::Named<std::vector<fs::path>> benchmarks;
  std::optional<int64_t> limit;
  std::optional<trainer::Nested<trainer::Dataset>> held_out;
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<MultipleChoiceOptions>& args) {
    using O = MultipleChoiceOptions;
    args.field("benchmarks", &O::benchmarks,
               "Files or folders of ARC, HellaSwag, WinoGrande, MMLU or BLiMP, each under the name "
               "that its scores get, as in { arc = \"ARC-Easy-Test.jsonl\" }.")
        .required()
        .existing();
    args.field("limit", &O::limit, "Take only so many of the first questions of each file.").min(1);
    args.field(
        "held_out", &O::held_out,
        "A dataset of text for the validation loss and the metrics. Without one, the loss is "
        "that of the right answers.");
    args.section("tokenizer", &O::tokenizer, "How text is turned into tokens.");
  }
};

struct EncodedChoice {
  std::vector<int> tokens;
  /// How many of the last ones are scored.
  int64_t scored = 0;
  int64_t characters = 0;
};

/// As lm-evaluation-harness does, it encodes both texts together, and scores what the context alone
/// does not give.
EncodedChoice encode_choice(const Question::Choice& choice, const Tokenizer& tokenizer) {
  EncodedChoice encoded{.tokens = tokenizer.start()};
  if (choice.context.empty()) {
    const auto token = tokenizer.empty_context();
    TORCH_CHECK(token, "a question without a context needs a tokenizer with a start or end token");
    encoded.tokens.assign(1, *token);
  }
  const std::vector<int> context = tokenizer.encode(without_trailing_space(choice.context));
  const std::vector<int> whole = tokenizer.encode(choice.context + " " + choice.continuation);
  encoded.scored = std::ssize(whole) - std::ssize(context);
  std::ranges::copy(context, std::back_inserter(encoded.tokens));
  TORCH_CHECK(encoded.scored > 0 && !encoded.tokens.empty(),
              "a choice or its context gives no token");
  encoded.tokens.insert(encoded.tokens.end(), whole.end() - encoded.scored, whole.end());
  encoded.characters = std::ranges::count_if(choice.continuation, std::not_fn(continues_character));
  return encoded;
}

/// Joins the rows of the samples, padded at their end.
at::Tensor joined(const std::vector<trainer::Batch>& samples, const char* name,
                  int64_t padding = 0) {
  int64_t length = 0;
  for (const trainer::Batch& sample : samples) {
    length = std::max(length, sample[name].size(-1));
  }
  std::vector<at::Tensor> parts;
  for (const trainer::Batch& sample : samples) {
    const at::Tensor part = sample[name];
    parts.push_back(
        part.dim() == 1 ? part : at::constant_pad_nd(part, {0, length - part.size(1)}, padding));
  }
  return at::cat(parts);
}

/// The questions of all benchmarks, and then the held-out samples.
class MultipleChoice : public trainer::Dataset,
                       public trainer::Collates,
                       public trainer::HasFingerprint,
                       public FitsModel {
 public:
  MultipleChoice(const MultipleChoiceOptions& options, const trainer::Context& context)
      : held_out_(options.held_out ? &context.create(*options.held_out) : nullptr) {
    TORCH_CHECK(context.table() != "train_dataset",
                "it only scores a model, so it belongs in [validation_dataset]");
    const Tokenizer tokenizer(options.tokenizer);
    tokenizer_size_ = tokenizer.size();
    common::Listing listing([](std::string_view file) {
      return is_json_lines(file) || common::lower_extension(file) == ".csv";
    });
    for (const auto& [name, paths] : options.benchmarks) {
      const std::size_t before = questions_.size();
      for (const fs::path& path : paths) {
        for (const std::string& file : fs::is_directory(path)
                                           ? listing.data_in(common::FolderWalk(path))
                                           : std::vector{path.string()}) {
          add_file(name, file, options.limit.value_or(INT64_MAX), tokenizer);
        }
      }
      TORCH_CHECK(questions_.size() > before, "the benchmark ", name, " has no questions");
    }
    listing.report(context, "only .jsonl and .csv files are read");
  }

  int64_t size() const override {
    return std::ssize(questions_) + (held_out_ == nullptr ? 0 : held_out_->size());
  }

  std::string fingerprint() const override {
    const auto* inner = dynamic_cast<const HasFingerprint*>(held_out_);
    return fingerprint_.text() + (inner == nullptr ? "" : inner->fingerprint());
  }

  trainer::Batch get(int64_t index, trainer::Random& random) const override {
    if (index >= std::ssize(questions_)) {
      return held_out_->get(index - std::ssize(questions_), random);
    }
    const Encoded& question = questions_[index];
    std::vector<trainer::Batch> rows;
    for (const EncodedChoice& choice : question.choices) {
      // A long context loses its start.
      const int64_t length = std::min(std::ssize(choice.tokens) - 1, context_.load());
      TORCH_CHECK(choice.scored <= length, "a choice of ", question.benchmark,
                  " is longer than the model's context");
      const at::Tensor tokens =
          torch::tensor(choice.tokens, torch::kLong).slice(0, -length - 1).unsqueeze(0);
      rows.push_back(
          {{kChoiceInput, tokens.slice(1, 0, -1)},
           {kChoiceTarget, at::constant_pad_nd(tokens.slice(1, -choice.scored),
                                               {length - choice.scored, 0}, kIgnored)},
           {kChoiceCharacters,
            torch::full({1}, question.normalizes ? choice.characters : -1, torch::kLong)}});
    }
    trainer::Batch sample = join_choices(rows, {});
    const std::vector<int64_t> facts = {std::ssize(rows), question.answer,
                                        held_out_ == nullptr ? 1 : 0};
    sample.set(kQuestionFacts, torch::tensor(facts).unsqueeze(0));
    sample.set_text(kBenchmark, {question.benchmark});
    return sample;
  }

  trainer::Batch collate(std::span<const trainer::Batch> samples) const override {
    std::vector<trainer::Batch> questions;
    std::vector<trainer::Batch> texts;
    std::vector<std::string> names;
    for (const trainer::Batch& sample : samples) {
      (sample.contains(kChoiceInput) ? questions : texts).push_back(sample);
      if (sample.contains(kChoiceInput)) {
        names.push_back(sample.text(kBenchmark).front());
      }
    }
    const auto* inner = dynamic_cast<const Collates*>(held_out_);
    trainer::Batch batch =
        texts.empty() || inner == nullptr ? trainer::Batch() : inner->collate(texts);
    if (!texts.empty() && batch.tensors().empty()) {
      batch = stacked(texts);
    }
    if (!questions.empty()) {
      batch = join_choices(questions, batch);
      batch.set(kQuestionFacts, joined(questions, kQuestionFacts));
      batch.set_text(kBenchmark, names);
    }
    return batch;
  }

  void require_fit(const HasLimits& model, const trainer::Context& context) const override {
    require_vocabulary(tokenizer_size_, model, context);
    context_ = model.context();
    text::require_fit(held_out_, model, context);
  }

 private:
  struct Encoded {
    std::string benchmark;
    std::vector<EncodedChoice> choices;
    int64_t answer;
    bool normalizes;
  };

  static trainer::Batch join_choices(const std::vector<trainer::Batch>& parts,
                                     trainer::Batch batch) {
    batch.set(kChoiceInput, joined(parts, kChoiceInput));
    batch.set(kChoiceTarget, joined(parts, kChoiceTarget, kIgnored));
    batch.set(kChoiceCharacters, joined(parts, kChoiceCharacters));
    return batch;
  }

  void add_file(const std::string& benchmark, const std::string& file, int64_t limit,
                const Tokenizer& tokenizer) {
    const std::vector<Question> questions = read_questions(file);
    for (int64_t number = 0; number < std::min(limit, std::ssize(questions)); ++number) {
      const Question& question = questions[number];
      Encoded encoded{.benchmark = benchmark,
                      .choices = {},
                      .answer = question.answer,
                      .normalizes = question.normalizes};
      for (const Question::Choice& choice : question.choices) {
        encoded.choices.push_back(reading(c10::str(file, ", question ", number + 1),
                                          [&] { return encode_choice(choice, tokenizer); }));
        fingerprint_.add(choice.context)
            .add(choice.continuation)
            .add(std::to_string(question.answer));
      }
      questions_.push_back(std::move(encoded));
    }
  }

  const Dataset* held_out_;
  std::vector<Encoded> questions_;
  common::Fingerprint fingerprint_;
  int64_t tokenizer_size_ = 0;
  mutable std::atomic<int64_t> context_ = INT64_MAX;
};

}  // namespace

void add_multiple_choice(trainer::Registry& registry) {
  registry.add<MultipleChoice, MultipleChoiceOptions>(
      "MultipleChoice",
      "Benchmarks for validation, which text.LanguageModel scores by likelihood.");
}

}  // namespace text

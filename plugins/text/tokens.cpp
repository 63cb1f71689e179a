#include <torch/torch.h>

#include <atomic>

#include "../common/files.h"
#include "../common/fingerprint.h"
#include "components.h"
#include "example_rows.h"
#include "text_file.h"
#include "token_cache.h"
#include "token_file.h"

namespace text {
namespace {

struct TokensOptions : RecordKeys {
  std::vector<fs::path> files;
  int64_t context = 256;
  fs::path cache_dir = "${XDG_CACHE_HOME:-~/.cache}/trainer/tokens";
  bool pack = true;
  bool list_as_in_1_0 = false;
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<TokensOptions>& args) {
    using O = TokensOptions;
    args.field(
            "files", &O::files,
            "Text files, .jsonl files, files of tokens (.npy, or .bin of uint16), or folders of "
            "them. For the demo's, run tools/get-data text-demo, or trainer --get-data text-demo")
        .required()
        .existing();
    args.field("context", &O::context, "The number of tokens in a sample.").min(1).max(1e8);
    args.field("pack", &O::pack,
               "Put several records of a .jsonl file into one sample. Otherwise each has its own, "
               "padded to the longest of its batch.");
    RecordKeys::describe(args);
    args.field("cache_dir", &O::cache_dir, "The folder in which tokenised text is kept.");
    args.field("list_as_in_1_0", &O::list_as_in_1_0,
               "Also read litter such as desktop.ini, and .jsonl files as plain text, as release "
               "1.0 did. -R sets this for a run of that release.");
    args.section("tokenizer", &O::tokenizer, "How text is turned into tokens.");
  }
};

struct TokenFiles {
  std::vector<fs::path> ready_made;
  std::vector<fs::path> texts;
  std::vector<fs::path> records;

  void add(const fs::path& file, bool reads_records) {
    if (holds_tokens(file)) {
      ready_made.push_back(file);
    } else {
      (reads_records && is_json_lines(file) ? records : texts).push_back(file);
    }
  }
};

/// With a `context`, it warns of what the user may not have meant.
TokenFiles list_files(const TokensOptions& options, const trainer::Context* context) {
  TokenFiles files;
  common::Listing listing([](std::string_view /*file*/) { return true; });
  std::vector<std::string> doubts;
  for (const fs::path& path : options.files) {
    const std::size_t ready_before = files.ready_made.size();
    const std::size_t texts_before = files.texts.size();
    for (const fs::path file :
         fs::is_directory(path) ? listing.data_in(common::FolderWalk(path, options.list_as_in_1_0))
                                : std::vector{path.string()}) {
      files.add(file, /*reads_records=*/!options.list_as_in_1_0);
    }
    const bool is_mixed = files.ready_made.size() > ready_before;
    for (const fs::path& file : std::span(files.texts).subspan(texts_before)) {
      const std::string doubt = context == nullptr ? "" : doubt_about_text(file);
      if (is_mixed || !doubt.empty()) {
        doubts.push_back(
            c10::str(file.string(), ": ",
                     is_mixed ? "it lies among files of tokens, and is trained on too" : doubt));
      }
    }
  }
  if (context != nullptr) {
    listing.report(*context, "only visible files are read");
    if (!doubts.empty()) {
      context->warn("these files are read as plain text:" + common::as_lines(doubts));
    }
  }
  return files;
}

/// The tokens of a file, or evenly spaced pieces of them that add up to about `budget`.
std::vector<at::Tensor> pieces_of(const at::Tensor& tokens, int64_t budget) {
  constexpr int64_t kPiece = 16384;
  const int64_t step = std::max(kPiece, tokens.numel() / std::max<int64_t>(1, budget / kPiece));
  std::vector<at::Tensor> pieces;
  for (int64_t first = 0; first < tokens.numel(); first += step) {
    pieces.push_back(tokens.slice(0, first, first + kPiece));
  }
  return pieces;
}

/// Windows that follow each other, so each token but a file's first is a "target" once an epoch.
/// A file's last window is padded with targets that count for nothing. The rows of JSONL files come
/// after all windows.
class Tokens : public trainer::Dataset,
               public trainer::Collates,
               public trainer::HasFingerprint,
               public FitsModel {
 public:
  static void prepare(const TokensOptions& options, const trainer::Context& context) {
    const TokenFiles files = list_files(options, &context);
    if (!files.texts.empty()) {
      cached_tokens(files.texts, Tokenizer(options.tokenizer), options.cache_dir, context);
    }
    if (!files.records.empty()) {
      cached_examples(files.records, options, Tokenizer(options.tokenizer), options.cache_dir,
                      context);
    }
  }

  Tokens(const TokensOptions& options, const trainer::Context& context)
      : context_(options.context), packs_(options.pack) {
    const TokenFiles files = list_files(options, nullptr);
    for (const fs::path& file : files.ready_made) {
      add_part(file, map_tokens(file), context);
    }
    if (files.texts.empty() && files.records.empty()) {
      return;
    }
    const Tokenizer tokenizer(options.tokenizer);
    tokenizer_size_ = tokenizer.size();
    if (!files.texts.empty()) {
      const fs::path cache = cached_tokens(files.texts, tokenizer, options.cache_dir, context);
      add_part(cache, map_cached_tokens(cache), context);
    }
    if (!files.records.empty()) {
      const ExampleRows& rows = examples_.emplace(
          cached_examples(files.records, options, tokenizer, options.cache_dir, context), context_,
          packs_, context);
      if (const std::string doubt = tokenizer.doubt_about_chat();
          rows.has_conversations() && !doubt.empty()) {
        common::warn_once(context, doubt);
      }
    }
  }

  int64_t size() const override { return size_ + (examples_ ? examples_->size() : 0); }

  std::string fingerprint() const override {
    common::Fingerprint result;
    for (const Part& part : parts_) {
      result.add(std::to_string(part.tokens.numel()));
      for (const at::Tensor& piece : pieces_of(part.tokens, kTokensLookedAt / std::ssize(parts_))) {
        result.add(piece.const_data_ptr(), piece.nbytes());
      }
    }
    if (examples_) {
      for (const at::Tensor& piece : pieces_of(examples_->stored(), kTokensLookedAt)) {
        result.add(piece.const_data_ptr(), piece.nbytes());
      }
    }
    return result.text();
  }

  trainer::Batch get(int64_t index, trainer::Random& /*random*/) const override {
    if (index >= size_) {
      return examples_.value().get(index - size_);
    }
    const Part& part = *std::prev(std::ranges::upper_bound(parts_, index, {}, &Part::first_window));
    const int64_t start = (index - part.first_window) * context_;
    const at::Tensor window = part.tokens.slice(0, start, start + context_ + 1).to(torch::kLong);
    check_range(part, window);
    const int64_t missing = context_ + 1 - window.numel();
    trainer::Batch sample{
        {"input", torch::constant_pad_nd(window.slice(0, 0, -1), {0, missing})},
        {"target", torch::constant_pad_nd(window.slice(0, 1), {0, missing}, kIgnored)}};
    if (examples_ && packs_) {
      sample.set("positions", torch::arange(context_));
    }
    return sample;
  }

  /// What comes after a batch's last target changes nothing.
  trainer::Batch collate(std::span<const trainer::Batch> samples) const override {
    if (!examples_ || packs_) {
      return {};
    }
    trainer::Batch batch = stacked(samples);
    const at::Tensor places = (batch["target"] != kIgnored).any(0).nonzero();
    const int64_t length = places.numel() == 0 ? 1 : places.max().item<int64_t>() + 1;
    for (const char* name : {"input", "target"}) {
      batch.set(name, batch[name].slice(1, 0, length).contiguous());
    }
    return batch;
  }

  void require_fit(const HasLimits& model, const trainer::Context& context) const override {
    TORCH_CHECK(context_ <= model.context(), "a dataset's context is ", context_,
                ", and the model's only ", model.context());
    if (tokenizer_size_ > 0) {
      require_vocabulary(tokenizer_size_, model, context);
    }
    vocab_size_ = model.vocab_size();
    for (const Part& part : parts_) {
      for (const at::Tensor& piece : pieces_of(part.tokens, kTokensLookedAt / std::ssize(parts_))) {
        check_range(part, piece.to(torch::kLong));
      }
    }
  }

 private:
  struct Part {
    fs::path file;
    at::Tensor tokens;
    int64_t first_window;
  };

  /// Before the first step. Reading all of a large corpus would take minutes.
  static constexpr int64_t kTokensLookedAt = int64_t{1} << 23U;

  void add_part(const fs::path& file, const at::Tensor& tokens, const trainer::Context& context) {
    if (tokens.numel() > 1) {
      parts_.push_back({.file = file, .tokens = tokens, .first_window = size_});
      size_ += (tokens.numel() + context_ - 2) / context_;
    } else {
      common::warn_once(context, file.string() + " has fewer than two tokens, and gives no sample");
    }
  }

  void check_range(const Part& part, const at::Tensor& tokens) const {
    const auto* first = tokens.const_data_ptr<int64_t>();
    const auto [lowest, highest] = std::ranges::minmax(std::span(first, first + tokens.numel()));
    TORCH_CHECK(lowest >= 0 && highest < vocab_size_, part.file.string(), " has the token ",
                lowest < 0 ? lowest : highest, ", and the model's vocab_size is ",
                vocab_size_.load(),
                "\nthe file is for another tokenizer, or its tokens are of another type");
  }

  int64_t context_;
  bool packs_;
  /// The number of windows.
  int64_t size_ = 0;
  std::optional<ExampleRows> examples_;
  int64_t tokenizer_size_ = 0;
  std::vector<Part> parts_;
  mutable std::atomic<int64_t> vocab_size_ = INT64_MAX;
};

}  // namespace

void add_tokens(trainer::Registry& registry) {
  registry.add<Tokens, TokensOptions>(
      "Tokens", "Windows of tokens, from text that is tokenised once, or from token files.");
}

}  // namespace text

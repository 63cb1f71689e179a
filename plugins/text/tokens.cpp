#include <torch/torch.h>

#include <atomic>

#include "../common/files.h"
#include "components.h"
#include "token_cache.h"
#include "token_file.h"

namespace text {
namespace {

struct TokensOptions {
  std::vector<fs::path> files;
  int64_t context = 256;
  fs::path cache_dir = "${XDG_CACHE_HOME:-~/.cache}/trainer/tokens";
  TokenizerOptions tokenizer;

  static void describe(trainer::Args<TokensOptions>& args) {
    using O = TokensOptions;
    args.field("files", &O::files,
               "Text files, .bin files of uint16 tokens, or folders of them. For the demo's, run "
               "tools/get-data text-demo, or trainer --get-data text-demo")
        .required()
        .existing();
    args.field("context", &O::context, "The number of tokens in a sample.").min(1).max(1e8);
    args.field("cache_dir", &O::cache_dir, "The folder in which tokenised text is kept.");
    args.section("tokenizer", &O::tokenizer, "How text is turned into tokens.");
  }
};

struct TokenFiles {
  /// The ready-made files, and then the cache of all the text.
  std::vector<fs::path> paths;
  /// 0 if there is no text.
  int64_t tokenizer_size = 0;
};

TokenFiles token_files(const TokensOptions& options, const trainer::Context& context) {
  TokenFiles files;
  std::vector<fs::path> texts;
  for (const fs::path& path : options.files) {
    for (const fs::path& file :
         fs::is_directory(path) ? common::files_below(path) : std::vector{path}) {
      (holds_tokens(file) ? files.paths : texts).push_back(file);
    }
  }
  if (!texts.empty()) {
    const Tokenizer tokenizer(options.tokenizer);
    files.paths.push_back(cached_tokens(texts, tokenizer, options.cache_dir, context));
    files.tokenizer_size = tokenizer.size();
  }
  return files;
}

/// Windows that follow each other, so each token but a file's first is a "target" once an epoch.
/// A file's last window is padded with targets that count for nothing.
class Tokens : public trainer::Dataset, public FitsModel {
 public:
  static void prepare(const TokensOptions& options, const trainer::Context& context) {
    token_files(options, context);
  }

  Tokens(const TokensOptions& options, const trainer::Context& context)
      : context_(options.context) {
    const TokenFiles files = token_files(options, context);
    tokenizer_size_ = files.tokenizer_size;
    for (const fs::path& file : files.paths) {
      if (const at::Tensor tokens = map_tokens(file); tokens.numel() > 1) {
        parts_.push_back({.file = file, .tokens = tokens, .first_window = size_});
        size_ += (tokens.numel() + context_ - 2) / context_;
      }
    }
  }

  int64_t size() const override { return size_; }

  trainer::Batch get(int64_t index, trainer::Random& /*random*/) const override {
    const Part& part = *std::prev(std::ranges::upper_bound(parts_, index, {}, &Part::first_window));
    const int64_t start = (index - part.first_window) * context_;
    const at::Tensor window = part.tokens.slice(0, start, start + context_ + 1).to(torch::kLong);
    const auto highest = window.max().item<int64_t>();
    TORCH_CHECK(highest < vocab_size_, part.file.string(), " has the token ", highest,
                ", and the model's vocab_size is ", vocab_size_.load());
    const int64_t missing = context_ + 1 - window.numel();
    return {{"input", torch::constant_pad_nd(window.slice(0, 0, -1), {0, missing})},
            {"target", torch::constant_pad_nd(window.slice(0, 1), {0, missing}, kIgnored)}};
  }

  void require_fit(const HasLimits& model, const trainer::Context& context) const override {
    TORCH_CHECK(context_ <= model.context(), "a dataset's context is ", context_,
                ", and the model's only ", model.context());
    if (tokenizer_size_ > 0) {
      require_vocabulary(tokenizer_size_, model, context);
    }
    vocab_size_ = model.vocab_size();
  }

 private:
  struct Part {
    fs::path file;
    at::Tensor tokens;
    int64_t first_window;
  };

  int64_t context_;
  int64_t size_ = 0;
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

#pragma once

#include <sentencepiece_processor.h>
#include <trainer/args.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace text {

namespace fs = std::filesystem;

/// `[tokenizer]`
struct TokenizerOptions {
  std::optional<fs::path> model;

  static void describe(trainer::Args<TokenizerOptions>& args) {
    args.field("model", &TokenizerOptions::model,
               "The file of a SentencePiece model. Without one, each byte is a token.")
        .existing();
  }
};

class Tokenizer {
 public:
  explicit Tokenizer(const TokenizerOptions& options);

  int64_t size() const { return pieces_ ? pieces_->GetPieceSize() : 256; }
  /// The token that ends a document, if there is one.
  std::optional<int> end() const;
  /// The token for text that the tokenizer has no pieces for, if there is one.
  std::optional<int> unknown() const {
    return pieces_ ? std::optional(pieces_->unk_id()) : std::nullopt;
  }
  /// Differs between tokenizers that would give different tokens.
  std::string identity() const { return pieces_ ? pieces_->serialized_model_proto() : "bytes"; }

  std::vector<int> encode(std::string_view text) const;
  std::string decode(const std::vector<int>& tokens) const;

 private:
  std::unique_ptr<sentencepiece::SentencePieceProcessor> pieces_;
};

}  // namespace text

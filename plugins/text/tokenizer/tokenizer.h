#pragma once

#include <trainer/args.h>

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "chat_template.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace text {

namespace fs = std::filesystem;
class JsonTokenizer;

/// `[tokenizer]`
struct TokenizerOptions {
  std::optional<fs::path> model;
  std::optional<ChatTemplate> chat_template;

  static void describe(trainer::Args<TokenizerOptions>& args) {
    args.field("model", &TokenizerOptions::model,
               "A hub name, a model's folder, a tokenizer.json or a SentencePiece file. Without "
               "one, each byte is a token.")
        .existing()
        .or_hub_name(trainer::HubFiles::kTokenizer);
    args.field("chat_template", &TokenizerOptions::chat_template,
               "How the messages of a conversation are written out. By default it is ChatML.");
  }
};

/// Bytes, SentencePiece or tokenizer.json. Any thread may use it.
class Tokenizer {
 public:
  explicit Tokenizer(const TokenizerOptions& options);

  int64_t size() const;
  /// The tokens that go before a document, such as Llama's <s>.
  const std::vector<int>& start() const { return start_; }
  /// The token that ends a document, if there is one.
  std::optional<int> end() const { return end_; }
  /// The token that stands for an empty context, if there is one.
  std::optional<int> empty_context() const { return begin_ ? begin_ : end_; }
  /// The token for text that the tokenizer has no pieces for, if there is one.
  std::optional<int> unknown() const;
  /// How many characters it has left out so far, for want of any token for them.
  int64_t dropped() const;
  /// Differs between tokenizers that would give different tokens.
  const std::string& identity() const { return identity_; }

  const ChatTemplate& chat_template() const { return chat_template_; }
  /// What a user who trains on conversations should know, or nothing.
  std::string doubt_about_chat() const;

  /// Without `start` and `end`. A text that `continues` another gets no space in front.
  std::vector<int> encode(std::string_view text, bool continues = false) const;
  /// Whether `continues` has that effect, which SentencePiece does not offer.
  bool cuts_exactly() const { return !pieces_; }
  std::string decode(const std::vector<int>& tokens) const;
  /// A late place at which a long text can be encoded in two parts, or 0 if there is none.
  std::size_t find_cut(std::string_view text) const;

 private:
  void take_settings(const nlohmann::json& settings);
  void read_settings(const fs::path& folder);
  std::optional<int> find(const std::string& piece) const;

  std::shared_ptr<sentencepiece::SentencePieceProcessor> pieces_;
  std::shared_ptr<const JsonTokenizer> json_;
  std::string identity_ = "bytes";
  std::vector<int> start_;
  std::optional<int> begin_;
  std::optional<int> end_;
  /// The model's own, in Jinja.
  std::string own_template_;
  bool has_given_template_;
  ChatTemplate chat_template_;
};

}  // namespace text

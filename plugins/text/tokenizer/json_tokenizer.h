#pragma once

#include <map>
#include <set>

#include "bpe.h"
#include "stages.h"

namespace text {

/// Tokens that are cut out of a text before all else, such as <|endoftext|>.
class AddedTokens {
 public:
  struct Token {
    int number = 0;
    bool takes_space_before = false;
    bool takes_space_after = false;
  };

  void add(const std::string& content, const Token& token);
  /// Appends those that it finds to `tokens`, and hands over the text between them, in order.
  void split(std::string_view text, Start start, std::vector<int>& tokens,
             const UsePiece& use) const;

 private:
  std::map<std::string, Token, std::less<>> tokens_;
  /// By their first byte, the longest first.
  std::array<std::set<std::size_t, std::greater<>>, 256> lengths_;
};

/// The tokenizers library's tokenizer.json. Any thread may use it.
class JsonTokenizer {
 public:
  explicit JsonTokenizer(const Json& json);

  int64_t size() const { return std::ssize(bpe_.pieces()) + std::ssize(later_pieces_); }
  const Bpe& model() const { return bpe_; }
  const Frame& frame() const { return frame_; }
  std::optional<int> find(const std::string& piece) const;

  /// Without the frame. It throws for a text that is not UTF-8.
  std::vector<int> encode(std::string_view text, Start start) const;
  std::string decode(const std::vector<int>& tokens) const;

 private:
  void add_token(const Json& token);

  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Bpe bpe_;
  Frame frame_;
  Detokenizer detokenizer_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  /// The added tokens that the model's own vocabulary lacks.
  std::vector<std::string> later_pieces_;
  std::map<std::string, int> later_tokens_;
};

}  // namespace text

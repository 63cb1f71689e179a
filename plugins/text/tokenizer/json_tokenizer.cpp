#include "json_tokenizer.h"

#include "unicode.h"

namespace text {

void AddedTokens::add(const std::string& content, const Token& token) {
  TORCH_CHECK(!content.empty(), "one of its added_tokens is empty");
  tokens_[content] = token;
  lengths_[static_cast<uint8_t>(content.front())].insert(content.size());
}

void AddedTokens::split(std::string_view text, Start start, std::vector<int>& tokens,
                        const UsePiece& use) const {
  const auto longest_at = [&](std::size_t at) {
    for (const std::size_t length : lengths_[static_cast<uint8_t>(text[at])]) {
      if (const auto found = tokens_.find(text.substr(at, length)); found != tokens_.end()) {
        return found;
      }
    }
    return tokens_.end();
  };
  for (std::size_t at = 0; at < text.size() && !tokens_.empty();) {
    const auto found = longest_at(at);
    if (found == tokens_.end()) {
      ++at;
      continue;
    }
    const auto& [content, token] = *found;
    const std::string_view before = text.substr(0, at);
    if (const auto kept = token.takes_space_before ? without_trailing_space(before) : before;
        !kept.empty()) {
      use(kept, start);
    }
    tokens.push_back(token.number);
    text.remove_prefix(std::exchange(at, 0) + content.size());
    text = token.takes_space_after ? without_leading_space(text) : text;
    start = Start::kInner;
  }
  if (!text.empty()) {
    use(text, start);
  }
}

JsonTokenizer::JsonTokenizer(const Json& json)
    : normalizer_(member(json, "normalizer")),
      pre_tokenizer_(member(json, "pre_tokenizer")),
      bpe_(json.at("model"), pre_tokenizer_.is_byte_level()),
      frame_(member(json, "post_processor")),
      detokenizer_(member(json, "decoder")) {
  for (const char* key : {"truncation", "padding"}) {
    TORCH_CHECK(
        member(json, key).is_null(), "its ", key,
        " is not supported, since the dataset does that; set it to null in a copy of the file");
  }
  for (const Json& token : member(json, "added_tokens")) {
    add_token(token);
  }
  const auto is_token = [&](int token) { return token >= 0 && token < size(); };
  TORCH_CHECK(std::ranges::all_of(frame_.before, is_token) && is_token(frame_.after.value_or(0)),
              "its post_processor adds a token that it does not have");
}

void JsonTokenizer::add_token(const Json& token) {
  const std::string content = token.at("content");
  TORCH_CHECK(!member_or(token, "single_word", false), "single_word, which its added token ",
              content, " sets, is not supported");
  const int number = find(content).value_or(size());
  TORCH_CHECK(token.at("id") == number, "its added token ", content, " has the id ",
              token["id"].dump(), ", where the tokenizers library would give it ", number);
  if (number == size()) {
    later_pieces_.push_back(content);
    later_tokens_[content] = number;
  }
  const bool is_normalized = token.at("normalized");
  (is_normalized ? normalized_tokens_ : raw_tokens_)
      .add(is_normalized ? normalizer_(content, Start::kText) : content,
           {.number = number,
            .takes_space_before = member_or(token, "lstrip", false),
            .takes_space_after = member_or(token, "rstrip", false)});
}

std::optional<int> JsonTokenizer::find(const std::string& piece) const {
  const auto later = later_tokens_.find(piece);
  return later == later_tokens_.end() ? bpe_.find(piece) : later->second;
}

std::vector<int> JsonTokenizer::encode(std::string_view text, Start start) const {
  TORCH_CHECK(is_utf8(text), "it has bytes that are not UTF-8; save it as UTF-8");
  std::vector<int> tokens;
  Bpe::Scratch scratch;
  const UsePiece encode_word = [&](std::string_view word, Start /*start*/) {
    bpe_.encode(word, scratch, tokens);
  };
  raw_tokens_.split(text, start, tokens, [&](std::string_view raw, Start raw_start) {
    normalized_tokens_.split(
        normalizer_(raw, raw_start), raw_start, tokens,
        [&](std::string_view piece, Start own) { pre_tokenizer_.split(piece, own, encode_word); });
  });
  return tokens;
}

std::string JsonTokenizer::decode(const std::vector<int>& tokens) const {
  const std::size_t own = bpe_.pieces().size();
  std::vector<std::string> pieces;
  pieces.reserve(tokens.size());
  for (const std::size_t token : tokens) {
    pieces.push_back(token < own ? bpe_.pieces()[token] : later_pieces_.at(token - own));
  }
  return detokenizer_(std::move(pieces));
}

}  // namespace text

#include "bpe.h"

#include "stages.h"
#include "unicode.h"

namespace text {
namespace {

uint64_t packed(uint32_t high, uint32_t low) { return (uint64_t{high} << 32U) | low; }

}  // namespace

Bpe::Bpe(const Json& model, bool is_byte_level)
    : is_byte_level_(is_byte_level),
      fuses_unknown_(member_or(model, "fuse_unk", false)),
      prefers_whole_words_(member_or(model, "ignore_merges", false)) {
  const auto type =
      member_or<std::string>(model, "type", model.contains("merges") ? "BPE" : "unnamed");
  TORCH_CHECK(type == "BPE", "its model \"", type, "\" is not supported; only BPE is");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, key);
    TORCH_CHECK(value.is_null() || value == 0 || value == Json(""), "its model's ", key,
                " is not supported");
  }
  const Json& vocabulary = model.at("vocab");
  pieces_.resize(vocabulary.size());
  std::vector<bool> is_taken(pieces_.size());
  for (const auto& [piece, number] : vocabulary.items()) {
    const auto token = number.get<std::size_t>();
    TORCH_CHECK(token < pieces_.size() && !is_taken[token],
                "its vocab has gaps or repeats among its numbers, which is not supported");
    is_taken[token] = true;
    tokens_.emplace(pieces_[token] = piece, static_cast<int>(token));
  }
  if (const Json& name = member(model, "unk_token"); !name.is_null()) {
    unknown_ = find(name.get<std::string>());
    TORCH_CHECK(unknown_, "its unk_token is not in its vocab");
  }
  const bool falls_back = member_or(model, "byte_fallback", false);
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    const std::string piece = is_byte_level
                                  ? byte_characters()[byte]
                                  : c10::str("<0x", kDigits[byte / 16], kDigits[byte % 16], ">");
    byte_tokens_[byte] = is_byte_level || falls_back ? find(piece).value_or(-1) : -1;
    TORCH_CHECK(!is_byte_level || !falls_back || byte_tokens_[byte] >= 0,
                "byte_fallback for a byte-level model that lacks some bytes is not supported");
  }
  read_merges(model.at("merges"));
}

/// A merge is a list of two pieces, or in older files a text with a space between them.
void Bpe::read_merges(const Json& merges) {
  uint32_t rank = 0;
  for (const Json& merge : merges) {
    const std::string line = merge.is_string() ? merge.get<std::string>() : "";
    const std::size_t space = line.find(' ');
    const std::string left =
        merge.is_string() ? line.substr(0, space) : merge.at(0).get<std::string>();
    const std::string right =
        merge.is_string() ? line.substr(space + 1) : merge.at(1).get<std::string>();
    const auto first = find(left);
    const auto second = find(right);
    const auto both = find(left + right);
    TORCH_CHECK(first && second && both, "its merge ", merge.dump(),
                " has a piece that is not in its vocab");
    merges_[packed(*first, *second)] = {.rank = rank++, .token = *both};
  }
}

std::optional<int> Bpe::find(std::string_view piece) const {
  const auto found = tokens_.find(piece);
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
}

void Bpe::spell(std::string_view word, std::vector<Scratch::Symbol>& symbols) const {
  const auto add = [&](int token) {
    const auto place = static_cast<int>(symbols.size());
    symbols.push_back({.token = token, .previous = place - 1, .next = place + 1});
  };
  const auto token_of = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
  for (bool after_unknown = false; !word.empty();) {
    std::string_view character = word;
    is_byte_level_ ? word.remove_prefix(1) : static_cast<void>(take_character(word));
    character.remove_suffix(word.size());
    const bool was_after_unknown = std::exchange(after_unknown, false);
    if (const auto token = is_byte_level_ ? std::nullopt : find(character)) {
      add(*token);
    } else if (std::ranges::all_of(character, [&](char byte) { return token_of(byte) >= 0; })) {
      std::ranges::for_each(character, add, token_of);
    } else if (unknown_) {
      if (!was_after_unknown || !fuses_unknown_) {
        add(*unknown_);
      }
      after_unknown = true;
    } else {
      ++dropped_;
    }
  }
}

const Bpe::Merge* Bpe::merge_at(const Scratch& scratch, int place) const {
  const auto& symbols = scratch.symbols;
  if (place < 0 || symbols[place].token < 0 || symbols[place].next == std::ssize(symbols)) {
    return nullptr;
  }
  const auto found = merges_.find(packed(symbols[place].token, symbols[symbols[place].next].token));
  return found == merges_.end() ? nullptr : &found->second;
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<int>& tokens) const {
  TORCH_CHECK(word.size() < INT_MAX, "the text has a word of more than 2 GB");
  if (prefers_whole_words_) {
    std::string piece;
    for (const char byte : word) {
      piece +=
          is_byte_level_ ? byte_characters()[static_cast<uint8_t>(byte)] : std::string(1, byte);
    }
    if (const auto token = find(piece)) {
      tokens.push_back(*token);
      return;
    }
  }
  auto& [symbols, candidates] = scratch;
  symbols.clear();
  spell(word, symbols);
  const auto consider = [&](int place) {
    if (const Merge* merge = merge_at(scratch, place)) {
      scratch.candidates.push_back(packed(merge->rank, place));
      std::ranges::push_heap(scratch.candidates, std::greater{});
    }
  };
  const auto count = static_cast<int>(symbols.size());
  for (int place = 0; place + 1 < count; ++place) {
    consider(place);
  }
  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater{});
    const uint64_t candidate = candidates.back();
    candidates.pop_back();
    const auto place = static_cast<int>(candidate & UINT32_MAX);
    // An earlier merge may have taken one of its symbols.
    if (const Merge* merge = merge_at(scratch, place);
        merge != nullptr && merge->rank == candidate >> 32U) {
      Scratch::Symbol& symbol = symbols[place];
      symbol.token = merge->token;
      symbols[symbol.next].token = -1;
      symbol.next = symbols[symbol.next].next;
      if (symbol.next < count) {
        symbols[symbol.next].previous = place;
      }
      consider(symbol.previous);
      consider(place);
    }
  }
  for (int place = 0; place < count; place = symbols[place].next) {
    tokens.push_back(symbols[place].token);
  }
}

}  // namespace text

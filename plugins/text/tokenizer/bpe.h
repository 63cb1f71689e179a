#pragma once

#include <c10/util/flat_hash_map.h>

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "../json_file.h"

namespace text {

/// The `model` of tokenizer.json: byte-pair encoding of one word at a time.
class Bpe {
 public:
  /// Memory that one thread reuses from word to word.
  struct Scratch {
    struct Symbol {
      /// It is negative once the symbol has been merged into the one before it.
      int token;
      int previous;
      int next;
    };
    std::vector<Symbol> symbols;
    /// A heap of merges, each as its rank and then its place.
    std::vector<uint64_t> candidates;
  };

  Bpe(const Json& model, bool is_byte_level);
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;

  /// By token.
  const std::vector<std::string>& pieces() const { return pieces_; }
  std::optional<int> find(std::string_view piece) const;
  std::optional<int> unknown() const { return unknown_; }
  /// How many characters were left out so far, for want of any token for them.
  int64_t dropped() const { return dropped_; }

  void encode(std::string_view word, Scratch& scratch, std::vector<int>& tokens) const;

 private:
  struct Merge {
    uint32_t rank;
    int token;
  };

  void read_merges(const Json& merges);
  void spell(std::string_view word, std::vector<Scratch::Symbol>& symbols) const;
  const Merge* merge_at(const Scratch& scratch, int place) const;

  std::vector<std::string> pieces_;
  ska::flat_hash_map<std::string_view, int> tokens_;
  ska::flat_hash_map<uint64_t, Merge> merges_;
  /// For byte-level BPE or byte fallback. It is -1 for a byte without a token.
  std::array<int, 256> byte_tokens_{};
  std::optional<int> unknown_;
  bool is_byte_level_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
  mutable std::atomic<int64_t> dropped_ = 0;
};

}  // namespace text

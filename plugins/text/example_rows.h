#pragma once

#include <trainer/context.h>

#include <filesystem>
#include <span>
#include <vector>

namespace text {

/// The records of JSONL files as rows of `context` tokens: each in a row of its own, or packed.
class ExampleRows {
 public:
  /// `cache` is from cached_examples. It warns of the examples that are too long.
  ExampleRows(const std::filesystem::path& cache, int64_t context, bool packs,
              const trainer::Context& run);

  int64_t size() const { return std::ssize(rows_); }
  bool has_conversations() const { return has_conversations_; }
  /// The cache's content.
  const at::Tensor& stored() const { return stored_; }

  /// "input" and "target", padded at their end, and for packed rows also "positions".
  trainer::Batch get(int64_t row) const;

 private:
  /// The tokens that are one example's input, and the one after them.
  using Piece = std::span<const int>;

  void place(const std::vector<Piece>& pieces);

  at::Tensor stored_;
  int64_t context_;
  bool packs_;
  bool has_conversations_ = false;
  std::vector<std::vector<Piece>> rows_;
};

}  // namespace text

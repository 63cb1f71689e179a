#pragma once

#include "encoding.h"
#include "table_file.h"

namespace data {

/// Turns some rows of a file into tensors. Errors are BadData, and name the line.
class RowEncoder {
 public:
  /// All arguments must outlive it. Unless it `fills`, a missing value is an error.
  RowEncoder(const TableFile& file, std::span<const int64_t> rows, bool fills)
      : file_(&file), rows_(rows), fills_(fills) {}

  /// [rows, features] for Encoder::spread. It adds to `warnings` what it has filled in.
  at::Tensor features(const Encoding& encoding, std::vector<std::string>& warnings) const;
  /// [rows] for one target of classes, and otherwise [rows, targets].
  at::Tensor targets(const Encoding& encoding) const;
  /// [rows], with no value missing.
  at::Tensor numbers(const std::string& name) const;

 private:
  /// The rows that have some flaw.
  struct Gaps {
    int64_t count = 0;
    int64_t first_row = 0;

    void add(int64_t row) { first_row = count++ == 0 ? row : first_row; }
  };

  /// The number of each row's category, or -1.
  std::vector<float> categories(const ColumnEncoding& column, Gaps& missing, Gaps& unknown) const;
  /// Throws for a number that float32 cannot hold once it is scaled, and finds the missing ones.
  Gaps check_numbers(const Encoding& encoding, const ColumnEncoding& feature,
                     const std::vector<double>& values) const;
  std::string text_at(const ColumnEncoding& column, int64_t row) const;
  void report(const Encoding& encoding, const std::vector<Gaps>& missing,
              const std::vector<Gaps>& unknown, std::vector<std::string>& warnings) const;

  const TableFile* file_;
  std::span<const int64_t> rows_;
  bool fills_;
};

}  // namespace data

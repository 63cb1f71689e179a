#pragma once

// Finds what Arrow must be told about a CSV file, and the lines that its errors lack.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace data {

/// A column's name as it is compared: without case, and with one space for any run of them.
std::string folded(std::string_view name);

/// The text of a CSV file. Errors are BadData, and start with ":LINE: " or with ": ".
class CsvLayout {
 public:
  /// The header is the first line that has the `wanted` columns. `delimiter` may be empty.
  CsvLayout(std::string_view text, const std::vector<std::string>& wanted,
            const std::string& delimiter);

  char delimiter() const { return delimiter_; }
  /// Trimmed.
  const std::vector<std::string>& names() const { return names_; }
  /// All that follows the header.
  std::string_view body() const { return text_.substr(body_); }
  /// The lines above the header that look like its rows, and not like a title.
  int64_t rows_above() const { return rows_above_; }

  /// Throws if a quote is never closed, since Arrow would take all later rows for one cell.
  bool has_quoted_line_breaks() const;
  /// Throws for the first row with another number of cells than the header, if there is one.
  void require_even_rows() const;
  /// The line on which a row starts. Rows count from 0, and lines from 1.
  int64_t line_of_row(int64_t row) const;
  /// Whether Arrow should pass over a row of another length, since it has no content.
  bool is_blank(std::string_view row) const;

 private:
  int64_t line_at(std::size_t offset) const;

  std::string_view text_;
  char delimiter_ = ',';
  std::vector<std::string> names_;
  std::size_t body_ = 0;
  int64_t rows_above_ = 0;
};

}  // namespace data

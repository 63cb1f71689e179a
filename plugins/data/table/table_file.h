#pragma once

#include <trainer/args.h>

#include <map>
#include <set>

#include "read_table.h"

namespace data {

/// How a table's file is read.
struct Dialect {
  std::string delimiter;
  std::string decimal = "auto";
  std::vector<std::string> missing_values = {"NA",   "N/A",  "n/a",  "NaN", "nan",
                                             "NULL", "null", "#N/A", "<NA>"};

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("delimiter", &Dialect::delimiter,
               "The character between the cells of a CSV file. By default it is found: a comma, a "
               "semicolon, a tab or a bar.");
    args.field("decimal", &Dialect::decimal,
               "The decimal mark of a CSV file. With auto, its numbers must show which it is.")
        .choices({"auto", ".", ","});
    args.field("missing_values", &Dialect::missing_values,
               "The texts of a CSV file that stand for a missing value, as an empty cell does.");
  }
};

/// The columns of a CSV or Parquet file, as numbers or as text. Errors are BadData, and name the
/// file and the line. Threads may work on different columns at once.
class TableFile {
 public:
  struct Texts {
    /// Each once, sorted.
    std::vector<std::string> values;
    /// For each row, its place in `values`, or -1 if it is missing.
    std::vector<int32_t> codes;
  };

  /// `wanted` are columns by which the header is known.
  TableFile(fs::path file, Dialect dialect, const std::vector<std::string>& wanted);

  const fs::path& path() const { return path_; }
  const std::vector<std::string>& names() const { return raw_.names; }
  /// Whether pandas has written this column as its frame's index, or it has no name.
  bool is_index(int column) const;
  int64_t rows() const;
  /// Lines like rows that were passed over, since they stand above the header.
  int64_t rows_above() const { return raw_.csv ? raw_.csv->rows_above() : 0; }
  /// The column of that name, or else the one that differs only in case.
  int find(const std::string& name) const;
  /// "train.csv:12", or "train.parquet, row 11".
  std::string where(int64_t row) const;

  /// Throws if it is not clear, as for a column of numbers with a typo in it.
  bool holds_text(int column) const;
  /// NaN where a value is missing. Throws for anything else that is no finite number.
  const std::vector<double>& numbers(int column) const;
  const Texts& texts(int column) const;
  /// As the file has them. There are none for a type that has no text, such as a list.
  std::vector<std::string> cells(int column) const;
  std::vector<bool> missing(int column) const;
  /// Whether each row of a CSV file has only empty cells.
  std::vector<bool> blank_rows() const;

 private:
  struct Parsed {
    std::vector<double> values;
    int64_t good = 0;
    int64_t bad = 0;
    /// Those of the bad cells that resemble numbers.
    int64_t near = 0;
    int64_t first_bad_row = 0;
    std::string first_bad = {};
    /// The first few different ones.
    std::set<std::string> some_bad = {};
    int64_t infinite_row = -1;

    void add_bad(int64_t row, std::string_view cell);
    bool is_mostly_numbers() const;
  };

  const Parsed& parsed(int column) const;
  void parse_cells(int column, Parsed& found) const;
  [[noreturn]] void refuse_cell(int column, const Parsed& found, const char* remedy) const;
  /// The marks with which a cell such as "1,234" cannot be read in this column.
  std::string_view doubtful_marks(int column) const;
  void require_clear_mark(int column, int64_t row, std::string_view cell) const;
  bool is_stored_as_text(int column) const;
  bool is_missing(std::string_view cell) const;
  /// Gives each cell as text, trimmed, or none for a null.
  template <class Visit>
  void visit_cells(int column, const Visit& visit, int64_t rows = INT64_MAX) const;
  void find_decimal_mark();

  fs::path path_;
  Dialect dialect_;
  RawTable raw_;
  std::multimap<std::string, int> by_folded_name_;
  char mark_ = '.';
  /// Each column that has a cell which is a number only with that decimal mark.
  std::set<std::pair<int, char>> marks_shown_;
  mutable std::vector<std::optional<Parsed>> parsed_;
  mutable std::vector<std::optional<Texts>> texts_;
};

}  // namespace data

#pragma once

#include <arrow/type_fwd.h>

#include "../input_file.h"
#include "csv_layout.h"

namespace data {

/// A file as Arrow has read it. All cells of a CSV file are still bytes.
struct RawTable {
  std::vector<std::string> names;
  std::shared_ptr<arrow::Table> table;
  /// The columns of a Parquet file that were the index of a pandas frame.
  std::vector<std::string> index_names = {};
  /// Both are empty for Parquet.
  std::shared_ptr<const char> text = {};
  std::optional<CsvLayout> csv = {};
};

/// Parquet or CSV, by its content. Throws BadData, with the file's name.
RawTable read_table(const fs::path& file, const std::vector<std::string>& wanted,
                    const std::string& delimiter);

}  // namespace data

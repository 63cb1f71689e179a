#pragma once

#include <trainer/predict.h>

#include <optional>
#include <string>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// predictions.csv, as RFC 4180 has it. It gets its name only when it is complete.
class PredictionTable {
 public:
  explicit PredictionTable(fs::path folder) : folder_(std::move(folder)) {}
  PredictionTable(const PredictionTable&) = delete;
  PredictionTable& operator=(const PredictionTable&) = delete;
  ~PredictionTable();

  void add_row(const fs::path& input, const Prediction::Row& row);
  /// Keeps the rows that were added since the last call of either, or drops them.
  void keep_rows() { kept_bytes_ = bytes_; }
  void drop_rows();
  /// Returns the file, if there are any rows. An earlier table keeps its name.
  std::optional<fs::path> finish();

 private:
  fs::path draft() const;

  fs::path folder_;
  std::optional<File> file_;
  std::string header_;
  std::size_t bytes_ = 0;
  std::size_t kept_bytes_ = 0;
};

}  // namespace trainer::cli

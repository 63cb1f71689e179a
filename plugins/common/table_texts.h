#pragma once

// The texts of a batch by which a dataset tells std.Supervised what to put into predictions.csv.

#include <trainer/batch.h>

namespace common {

/// Starts the name of a text that is copied, such as "column/id".
constexpr std::string_view kCopiedColumn = "column/";
/// Starts the name of an empty text that says what an output predicts, such as "target/price".
constexpr std::string_view kTargetColumn = "target/";

inline std::vector<std::string> target_columns(const trainer::Batch& batch) {
  std::vector<std::string> names;
  for (const auto& entry : batch.texts()) {
    if (entry.first.starts_with(kTargetColumn)) {
      names.push_back(entry.first.substr(kTargetColumn.size()));
    }
  }
  return names;
}

}  // namespace common

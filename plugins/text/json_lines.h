#pragma once

#include <functional>

#include "json_file.h"

namespace text {

/// A line of a JSON Lines file that is not blank.
struct JsonLine {
  std::string text;
  int64_t number = 0;

  /// Gives `use` the line's object, and names the file and the line in its errors.
  void read(const std::filesystem::path& file, const std::function<void(const Json&)>& use) const;
};

/// By its extension.
bool is_json_lines(const std::filesystem::path& file);
void for_each_line(const std::filesystem::path& file, const std::function<void(JsonLine)>& use);

/// `has the keys "a", "b"`, for an error.
std::string keys_of(const Json& record);

}  // namespace text

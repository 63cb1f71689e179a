#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace vision {

/// A line of a label file, cut at white space.
struct LabelLine {
  /// "FILE:NUMBER"
  std::string place;
  std::vector<std::string_view> words;

  /// Appends the words from `first` on, which must be `count` finite numbers. `meaning` completes
  /// "there must be 48: ...".
  void append_numbers(std::size_t first, std::size_t count, std::string_view meaning,
                      std::vector<double>& numbers) const;
};

/// Calls `use` for each line that is not blank. Lines can end as on any system.
void for_each_line(const std::filesystem::path& file,
                   const std::function<void(const LabelLine&)>& use);

}  // namespace vision

#pragma once

#include <string>
#include <vector>

namespace trainer::core {

using ClassNames = std::vector<std::string>;

/// How a dataset's classes differ from those that some weights were trained for.
struct ClassChanges {
  ClassChanges(const ClassNames& trained, const ClassNames& current);

  /// Some name stands for another number, so the weights' outputs are sure to be misread.
  bool has_moved = false;
  /// "class 0 was finch, and is now heron; ...". It is empty if nothing differs, or if either side
  /// has no names.
  std::string text;
};

}  // namespace trainer::core

#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/config/value.h"

namespace trainer::core {

constexpr int kMaxInheritedFiles = 1000;

/// Lays the table `layer` over `base`: tables merge, and all else replaces. A table that says
/// `inherit = false` starts empty.
void merge(Value& base, const Value& layer);

/// A config with all that it inherits, under the KEY=VALUE `overrides`. Nothing is expanded.
Value load_config(const fs::path& file, const std::vector<std::string>& overrides);
/// The same for a file that would hold `text`.
Value load_config(const fs::path& file, const std::string& text,
                  const std::vector<std::string>& overrides);

}  // namespace trainer::core

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/config/value.h"

namespace trainer::core {

constexpr std::size_t kMaxConfigBytes = std::size_t{4} << 20U;
constexpr int kMaxConfigDepth = 64;
constexpr std::size_t kMaxKeysPerTable = 4096;

/// One TOML document. `source` names it in errors and origins.
Value parse_toml(std::string_view text, const std::string& source);

/// The KEY=VALUE of --set, as a table that holds that one key. The value is TOML, or else a string.
Value parse_override(const std::string& assignment);

}  // namespace trainer::core

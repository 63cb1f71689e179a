#pragma once

#include <string>
#include <vector>

#include "core/config/value.h"

namespace trainer::core {

/// How the config of a resumed run differs from the one in its checkpoint, a line for each key.
struct ConfigChanges {
  /// The changes that would make it another run.
  std::vector<std::string> refused;
  std::vector<std::string> allowed;
  /// The keys whose values changed, without paths of files, which may only have moved.
  std::vector<std::string> keys;

  /// Whether one of `keys` matches one of these shell-style patterns.
  bool touch(const std::vector<std::string>& patterns) const;
};

/// Whether `key` matches one of these shell-style patterns.
bool matches(const std::string& key, const std::vector<std::string>& patterns);

/// Both configs are resolved ones.
ConfigChanges compare_configs(const Value& saved, const Value& current);

}  // namespace trainer::core

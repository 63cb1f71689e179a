#pragma once

#include <map>
#include <string>

namespace trainer::core {

/// Which libraries a run uses, each by the first of its modules that no other shadows.
struct PluginBuilds {
  std::map<std::string, std::string> versions;
  /// SHA-256, as sha256sum prints it.
  std::map<std::string, std::string> hashes;
};

}  // namespace trainer::core

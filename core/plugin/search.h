#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/plugin/stamp.h"

namespace trainer::core {

/// A .so in a plugin folder.
struct Library {
  fs::path file;
  Stamp stamp;
  /// Why it cannot be used; empty if nothing is known against it.
  std::string refusal;
};

/// `requested`, TRAINER_PLUGIN_PATH, the user's folder, then the install's; each folder once.
std::vector<fs::path> plugin_folders(const std::vector<fs::path>& requested);

/// The path, with a remark if it is no folder.
std::string describe_folder(const fs::path& folder);

/// The libraries directly in `folders`, in that order and then by name. None is loaded.
std::vector<Library> find_libraries(const std::vector<fs::path>& folders, const Stamp& host);

}  // namespace trainer::core

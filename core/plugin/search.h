#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/plugin/stamp.h"

namespace trainer::core {

/// A .so in a plugin folder.
struct Library {
  fs::path file;
  Stamp stamp = {};
  /// Why it cannot be used; empty if nothing is known against it.
  std::string refusal = {};
  /// The inode of the file whose stamp was read: see inode_of.
  std::uint64_t inode = 0;
  /// The hash of the bytes that were loaded. It is empty until they are.
  std::string sha256 = {};

  bool serves(const std::string& module) const {
    return std::ranges::count(stamp.modules, module) > 0;
  }
};

/// It changes when another file is renamed to that path. 0 if there is no file.
std::uint64_t inode_of(const fs::path& file);

/// `requested`, TRAINER_PLUGIN_PATH, the user's folder, then the install's; each folder once.
std::vector<fs::path> plugin_folders(const std::vector<fs::path>& requested);

/// The path, with a remark if it is no folder.
std::string describe_folder(const fs::path& folder);

/// The file `first` if it is not empty, then the libraries directly in `folders`, in that order and
/// by name, without those that are only their neighbours' dependencies. None is loaded.
std::vector<Library> find_libraries(const fs::path& first, const std::vector<fs::path>& folders,
                                    const Stamp& host);

}  // namespace trainer::core

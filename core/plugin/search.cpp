#include "core/plugin/search.h"

#include <sys/stat.h>

#include <fstream>
#include <set>

#include "core/base/error.h"
#include "core/base/install.h"
#include "core/base/text.h"
#include "core/config/expand_path.h"

namespace trainer::core {
namespace {

std::ifstream open_library(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) {
    fail("it is not a file, or it is a link to nothing");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    fail("it cannot be opened: {}", last_system_error());
  }
  return stream;
}

Library inspect(const fs::path& file, const Stamp& host) {
  Library library{.file = file, .inode = inode_of(file)};
  try {
    std::ifstream stream = open_library(file);
    library.stamp = read_stamp(ElfFile(stream));
    library.refusal = incompatibility(library.stamp, host);
  } catch (const Error& error) {
    library.refusal = error.what();
  }
  return library;
}

/// Whether one of `files` links `library`, by that name or with a version after it.
bool is_dependency(const fs::path& library, const std::set<fs::path>& files) {
  const auto names_it = [&](const std::string& needed) {
    return (needed + ".").starts_with(library.filename().string() + ".");
  };
  return std::ranges::any_of(files, [&](const fs::path& file) {
    try {
      std::ifstream stream = open_library(file);
      return std::ranges::any_of(ElfFile(stream).needed(), names_it);
    } catch (const Error&) {
      return false;
    }
  });
}

}  // namespace

std::uint64_t inode_of(const fs::path& file) {
  struct stat facts{};
  return ::stat(file.c_str(), &facts) == 0 ? facts.st_ino : 0;
}

std::vector<fs::path> plugin_folders(const std::vector<fs::path>& requested) {
  std::vector<fs::path> all = requested;
  for (const std::string& folder :
       split(environment_variable("TRAINER_PLUGIN_PATH").value_or(""), ':')) {
    all.emplace_back(folder);
  }
  fs::path data_home = environment_variable("XDG_DATA_HOME").value_or("");
  if (!data_home.is_absolute()) {
    data_home = fs::path(environment_variable("HOME").value_or("/")) / ".local/share";
  }
  all.push_back(data_home / "trainer/plugins");
  all.push_back(installed_libraries("plugins"));

  std::vector<fs::path> folders;
  for (const fs::path& folder : all) {
    std::error_code problem;
    const fs::path real = fs::weakly_canonical(fs::absolute(folder), problem);
    if (!problem && std::ranges::count(folders, real) == 0) {
      folders.push_back(real);
    }
  }
  return folders;
}

std::string describe_folder(const fs::path& folder) {
  std::error_code ignored;
  return folder.string() + (fs::is_directory(folder, ignored) ? "" : " (no such folder)");
}

std::vector<Library> find_libraries(const fs::path& first, const std::vector<fs::path>& folders,
                                    const Stamp& host) {
  std::vector<Library> libraries;
  std::set<fs::path> seen;
  const auto add = [&](const std::set<fs::path>& files) {
    for (const fs::path& file : files) {
      // A link to a library is that library, not a rival to it.
      std::error_code ignored;
      const fs::path real = fs::canonical(file, ignored);
      if (real.empty() || seen.insert(real).second) {
        Library library = inspect(file, host);
        if (!library.stamp.modules.empty() || file == first || !is_dependency(file, files)) {
          libraries.push_back(std::move(library));
        }
      }
    }
  };
  if (!first.empty()) {
    add({first});
  }
  for (const fs::path& folder : folders) {
    std::set<fs::path> files;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() == ".so") {
        files.insert(entry.path());
      }
    }
    add(files);
  }
  return libraries;
}

}  // namespace trainer::core

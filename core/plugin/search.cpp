#include "core/plugin/search.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/config/paths.h"

namespace trainer::core {
namespace {

Library inspect(const fs::path& file, const Stamp& host) {
  Library library{.file = file, .stamp = {}, .refusal = {}};
  try {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored)) {
      fail("it is not a file, or it is a link to nothing");
    }
    std::ifstream stream(file, std::ios::binary);
    if (!stream) {
      fail("it cannot be opened: {}", last_system_error());
    }
    library.stamp = read_stamp(stream);
    library.refusal = incompatibility(library.stamp, host);
  } catch (const Error& error) {
    library.refusal = error.what();
  }
  return library;
}

}  // namespace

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
  all.push_back(fs::read_symlink("/proc/self/exe").parent_path().parent_path() /
                "lib/trainer/plugins");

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

std::vector<Library> find_libraries(const std::vector<fs::path>& folders, const Stamp& host) {
  std::vector<Library> libraries;
  std::set<fs::path> seen;
  for (const fs::path& folder : folders) {
    std::set<fs::path> files;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() == ".so") {
        files.insert(entry.path());
      }
    }
    for (const fs::path& file : files) {
      // A link to a library is that library, not a rival to it.
      const fs::path real = fs::canonical(file, ignored);
      if (real.empty() || seen.insert(real).second) {
        libraries.push_back(inspect(file, host));
      }
    }
  }
  return libraries;
}

}  // namespace trainer::core

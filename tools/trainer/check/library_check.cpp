#include "tools/trainer/check/library_check.h"

#include <fmt/ranges.h>
#include <link.h>

#include <array>
#include <boost/core/demangle.hpp>
#include <fstream>
#include <set>

#include "core/base/install.h"
#include "core/base/text.h"
#include "core/plugin/catalog.h"
#include "core/plugin/load.h"
#include "tools/trainer/check/check_report.h"

namespace trainer::cli {
namespace {

void check_exports(const fs::path& file, CheckReport& report) {
  // Older linkers export all but the first by themselves.
  constexpr std::array kExpected = {kEntryPoint, "_init", "_fini", "_edata", "_end", "__bss_start"};
  std::vector<std::string> strays;
  try {
    std::ifstream stream(file, std::ios::binary);
    for (const std::string& name : ElfFile(stream).exports()) {
      if (std::ranges::count(kExpected, name) == 0) {
        strays.push_back(boost::core::demangle(name.c_str()));
      }
    }
  } catch (const Error& error) {
    CheckReport::skip("exports", error.what());
    return;
  }
  if (strays.empty()) {
    CheckReport::pass("exports", "only the entry point");
    return;
  }
  std::ranges::stable_sort(strays, {}, &std::string::size);
  report.fail("exports", fmt::format("another plugin could bind to {}\n"
                                     "link it with trainer_add_plugin(), which hides them",
                                     some_of(strays)));
}

std::set<fs::path> loaded_files() {
  std::set<fs::path> files;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        static_cast<std::set<fs::path>*>(found)->emplace(object->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

/// `before` is what this process had loaded without the plugin.
void check_dependencies(const fs::path& file, const std::set<fs::path>& before) {
  std::vector<fs::path> known = {file.parent_path(), install_prefix() / "lib"};
  for (const fs::path& library : before) {
    if (library.filename() == "libtorch_cpu.so") {
      known.push_back(library.parent_path());
    }
  }
  std::vector<std::string> elsewhere;
  for (const fs::path& library : loaded_files()) {
    const auto holds_it = [&](const fs::path& folder) {
      std::error_code ignored;
      return fs::equivalent(folder, library.parent_path(), ignored);
    };
    if (!before.contains(library) && std::ranges::none_of(known, holds_it)) {
      elsewhere.push_back(library.lexically_normal().string());
    }
  }
  if (elsewhere.empty()) {
    CheckReport::pass("libraries", "all are found, beside it or among the trainer's own");
  } else {
    CheckReport::warn(
        "libraries",
        fmt::format("another machine may lack {}\nput a copy of each beside the plugin",
                    some_of(elsewhere)));
  }
}

}  // namespace

int check_library(const fs::path& file, RankMonitor& monitor) {
  Library library = find_libraries(file, {}, host_stamp()).front();
  if (!library.refusal.empty()) {
    fail("{} is refused: {}", file.string(), library.refusal);
  }
  CheckReport report;
  const Stamp& stamp = library.stamp;
  CheckReport::pass(
      "stamp", fmt::format("{} {}, for SDK level {} and LibTorch {}", fmt::join(stamp.modules, " "),
                           stamp.version, stamp.sdk_level, stamp.libtorch));
  if (file.extension() != ".so") {
    report.fail("name", "it must end in .so, or no search will find it");
  }
  check_exports(file, report);

  const std::set<fs::path> before = loaded_files();
  const Label label{.text = file, .monitor = &monitor};
  const Activity activity(label);
  try {
    if (load_library(library).all.empty()) {
      fail("it registers no component");
    }
  } catch (const Error& error) {
    fail("{} is refused: {}", label.text, error.what());
  }
  check_dependencies(file, before);
  return report.exit_status();
}

}  // namespace trainer::cli

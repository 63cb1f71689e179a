#include "core/base/install.h"

#include <dlfcn.h>
#include <link.h>

namespace trainer::core {
namespace {

constexpr char kInThisFile = 0;

}  // namespace

std::string_view trainer_version() { return TRAINER_VERSION; }

fs::path install_prefix() {
  // This code is in bin/trainer, which the loader has no name for, or else in a library under lib.
  static const fs::path prefix = [] {
    Dl_info unused{};
    link_map* own = nullptr;
    ::dladdr1(&kInThisFile, &unused, reinterpret_cast<void**>(&own), RTLD_DL_LINKMAP);
    // Not canonical(), which fails once an upgrade has replaced the binary.
    const fs::path file = own == nullptr || *own->l_name == '\0'
                              ? fs::read_symlink("/proc/self/exe")
                              : fs::weakly_canonical(own->l_name);
    return file.parent_path().parent_path();
  }();
  return prefix;
}

fs::path installed_libraries(std::string_view folder) {
  return install_prefix() / "lib/trainer" / folder;
}

fs::path shipped(const fs::path& name) { return install_prefix() / "share/trainer" / name; }

}  // namespace trainer::core

#include "core/base/install.h"

namespace trainer::core {

std::string_view trainer_version() { return TRAINER_VERSION; }

fs::path install_prefix() {
  // Not canonical(), which fails once an upgrade has replaced the binary.
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

fs::path installed_libraries(std::string_view folder) {
  return install_prefix() / "lib/trainer" / folder;
}

fs::path shipped(const fs::path& name) { return install_prefix() / "share/trainer" / name; }

}  // namespace trainer::core

#include "core/plugin/runtime_plugins.h"

#include "core/base/error.h"
#include "core/base/install.h"
#include "core/plugin/load.h"

namespace trainer::core {

std::vector<std::string> runtime_plugin_names(std::string_view folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(installed_libraries(folder), ignored)) {
    if (entry.path().extension() == ".so") {
      names.push_back(entry.path().stem());
    }
  }
  std::ranges::sort(names);
  return names;
}

void* load_runtime_plugin(std::string_view folder, const std::string& name) {
  const fs::path file = installed_libraries(folder) / (name + ".so");
  try {
    void* entry_point = load_symbol(file, fmt::format("trainer_runtime_{}", folder));
    return reinterpret_cast<void* (*)()>(entry_point)();
  } catch (const Error& error) {
    fail("{} is refused: {}\ninstall what it lacks, or remove that file to go without it",
         file.string(), error.what());
  }
}

}  // namespace trainer::core

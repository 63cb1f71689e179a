#include "core/engine/task.h"

#include "core/base/error.h"
#include "core/plugin/catalog.h"

namespace trainer::core {

Config Task::resolve(Catalog& catalog) const {
  std::vector<std::string> unused;
  if (!trains()) {
    unused.emplace_back("train_dataset");
  }
  if (mode == Mode::kPredict) {
    unused.emplace_back("validation_dataset");
  }
  Config resolved = resolve_config(
      config,
      [&](const std::string& path, Kind kind) -> const Definition& {
        return *catalog.find(path, kind).definition;
      },
      unused);
  if (mode == Mode::kValidate && !resolved.settings.validation_dataset) {
    fail("-V needs a [validation_dataset], and the config has none");
  }
  return resolved;
}

}  // namespace trainer::core

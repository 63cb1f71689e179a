#include "core/engine/task.h"

#include "core/base/error.h"
#include "core/plugin/requirements.h"

namespace trainer::core {

Catalog Task::catalog() const { return Catalog(read_meta(config).plugin_path, checked_plugin); }

Config Task::resolve(Catalog& catalog) const {
  std::vector<std::string> unused;
  if (!trains()) {
    unused.emplace_back("train_dataset");
  }
  if (mode == Mode::kPredict) {
    unused.emplace_back("validation_dataset");
  }
  // First, since a wrong version explains the unknown arguments that may follow.
  std::vector<std::string> problems = unmet_requirements(config, catalog);
  Config resolved;
  try {
    resolved = resolve_config(
        config,
        [&](const std::string& path, Kind kind) -> const Definition& {
          return *catalog.find(path, kind).definition;
        },
        unused);
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  if (!problems.empty()) {
    throw Error(problems);
  }
  if (mode == Mode::kValidate && !resolved.settings.validation_dataset) {
    fail("-V needs a [validation_dataset], and the config has none");
  }
  return resolved;
}

}  // namespace trainer::core

#include "tools/trainer/task.h"

#include "tools/common/requirements.h"

namespace trainer::cli {

bool Task::has_checkpoint() const {
  return mode == Mode::kTrain &&
         (fs::exists(output.checkpoints()) || fs::exists(output.saved_marker()));
}

void Task::set_meta(const char* key, Value value) {
  // If `meta` is no table, the check of the config says so.
  Value* meta = config.find("meta");
  if (meta == nullptr) {
    meta = &config.set("meta", {});
    meta->origin = config.origin;
  }
  if (meta->is_table()) {
    meta->set(key, std::move(value));
  }
}

void Task::turn_off(const char* key) {
  Value off;
  detail::write(off, false);
  set_meta(key, off);
}

Catalog Task::catalog(RankMonitor& monitor) const {
  return {read_meta(config).plugin_path, checked_plugin, monitor};
}

Config Task::resolve(Catalog& catalog) const {
  std::vector<std::string> unused;
  if (!trains()) {
    unused.emplace_back("train_dataset");
  }
  if (!reads_validation_set()) {
    unused.emplace_back("validation_dataset");
  }
  // First, since a wrong version explains the unknown arguments that may follow.
  std::vector<std::string> problems = unmet_requirements(config, catalog);
  Config resolved;
  try {
    resolved = resolve_config(config, catalog.finder(), unused);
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

}  // namespace trainer::cli

#include "core/engine/run.h"

#include "core/base/text.h"

namespace trainer::core {

std::string Run::monitor() const {
  if (const auto& named = settings().trainer.validation.monitor) {
    return *named;
  }
  if (!higher_is_better()) {
    return "loss";
  }
  return scores.contains("score") || settings().metrics.empty() ? "score"
                                                                : settings().metrics.front().first;
}

std::string Run::missing_monitor() const {
  std::vector<std::string> names;
  names.reserve(scores.size());
  for (const auto& score : scores) {
    names.push_back(score.first);
  }
  return fmt::format("trainer.validation.monitor: validation gave no score \"{}\"{}", monitor(),
                     suggest(monitor(), names));
}

std::map<std::string, std::string> Run::plugin_versions() const {
  std::map<std::string, std::string> versions;
  for (const Library* library : catalog.loaded()) {
    versions[library->stamp.modules.front()] = library->stamp.version;
  }
  return versions;
}

}  // namespace trainer::core

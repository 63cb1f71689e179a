#include "core/engine/run.h"

#include "core/base/install.h"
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

void Run::update_summary(Json changes) const {
  const PluginBuilds builds = catalog.builds();
  changes["trainer_version"] = trainer_version();
  changes["plugins"] = builds.versions;
  changes["plugin_sha256"] = builds.hashes;
  task.output.update_summary(changes);
}

}  // namespace trainer::core

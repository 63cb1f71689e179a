#include "core/train/freeze.h"

#include <fnmatch.h>

#include "core/base/error.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::core {
namespace {

/// The names that the patterns freeze. Of those that match a name, the last one decides.
std::set<std::string> frozen_names(const NamedTensors& weights,
                                   const std::vector<std::string>& patterns) {
  std::set<std::string> frozen;
  for (const std::string& pattern : patterns) {
    const bool excepts = pattern.starts_with('!');
    bool has_matched = false;
    for (const auto& [name, tensor] : weights) {
      if (::fnmatch(pattern.c_str() + (excepts ? 1 : 0), name.c_str(), 0) == 0) {
        has_matched = true;
        excepts ? static_cast<void>(frozen.erase(name)) : static_cast<void>(frozen.insert(name));
      }
    }
    if (!has_matched && !weights.empty()) {
      throw SharedError(fmt::format(
          R"(trainer.train.freeze: "{}" matches nothing; the names are like "{}", and * stands for any text)",
          pattern, weights.front().first));
    }
  }
  if (frozen.empty() && !weights.empty()) {
    throw SharedError(R"(trainer.train.freeze: the patterns freeze nothing; to freeze all but )"
                      R"(some, put "*" first, as in ["*", "!fc.*"])");
  }
  return frozen;
}

std::string owner_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

}  // namespace

const host::FineTuningPlugin& fine_tuning_plugin() {
  return runtime_plugin<host::FineTuningPlugin>("fine_tuning");
}

void freeze(Models& models, const std::vector<std::string>& patterns) {
  if (patterns.empty()) {
    return;
  }
  const std::set<std::string> frozen = frozen_names(models.weights(), patterns);
  std::map<std::string, bool> is_wholly_frozen;
  for (const auto& [name, parameter] : models.parameters()) {
    is_wholly_frozen.try_emplace(owner_of(name), true).first->second &= frozen.contains(name);
    if (frozen.contains(name)) {
      parameter.requires_grad_(false);
    }
  }
  NamedTensors buffers = models.buffers();
  std::erase_if(buffers, [&](const auto& buffer) {
    return !frozen.contains(buffer.first) && !is_wholly_frozen[owner_of(buffer.first)];
  });
  if (!buffers.empty()) {
    const host::ForwardMode mode = fine_tuning_plugin().freeze_statistics(buffers);
    for (NamedModel& model : models.all()) {
      model.forward_mode = mode;
    }
  }
}

}  // namespace trainer::core

#pragma once

#include <memory>
#include <vector>

#include "core/config/check.h"
#include "core/config/settings.h"

namespace trainer::core {

/// An optimizer's arguments that can stand beside its `args`.
inline constexpr std::array kOptimizerShortForms = {"lr", "beta1", "beta2"};

/// A config that has passed every check that needs no data.
struct Config {
  /// It has its defaults filled in and its paths made absolute, and so can run again as it is.
  std::shared_ptr<const Value> resolved;
  Settings settings;
  std::vector<std::string> warnings;
};

/// `[meta]` alone, which is needed before any plugin is looked for. Keys with mistakes keep their
/// defaults here, and are reported by resolve_config.
MetaSettings read_meta(const Value& merged);

/// Throws one Error with all of a config's mistakes. Files named under the top-level tables in
/// `unused` need not exist.
Config resolve_config(Value merged, const FindComponent& find_component,
                      const std::vector<std::string>& unused = {});

/// The names of the models that an optimizer updates.
std::vector<std::string> models_of(const Settings& settings, const std::string& optimizer);

}  // namespace trainer::core

#pragma once

// Putting paths into a config, and taking a config from a run.

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/config/value.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A path that is not to be expanded again. `source` names it in errors.
Value literal_path(const std::string& path, const char* source);

/// The config that was saved with `weights`: a run folder, a checkpoint, or a file in one.
/// `overrides` gains what undoes the run's own -P, in front of the others.
fs::path config_of_run(const fs::path& weights, std::vector<std::string>& overrides);

}  // namespace trainer::cli

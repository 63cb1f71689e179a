#pragma once

#include "core/base/file.h"
#include "core/base/rank_monitor.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The checks of --check-plugin that need no config: the stamp, exports and dependencies. It loads
/// the library, and returns an exit status, or throws an Error if the library cannot be used at
/// all.
int check_library(const fs::path& file, RankMonitor& monitor);

}  // namespace trainer::cli

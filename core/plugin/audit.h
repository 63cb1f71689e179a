#pragma once

#include "core/base/file.h"

namespace trainer::core {

/// The checks of --check-plugin that need no config: the stamp, exports and dependencies. It loads
/// the library, and returns an exit status, or throws an Error if the library cannot be used at
/// all.
int audit_library(const fs::path& file);

}  // namespace trainer::core

#pragma once

// What came with this trainer. A build folder has the layout of an install.

#include <string_view>

#include "core/base/file.h"

namespace trainer::core {

std::string_view trainer_version();

/// The folder that holds bin/trainer.
fs::path install_prefix();

/// A folder under lib/trainer, such as "plugins" or "backends".
fs::path installed_libraries(std::string_view folder);

/// `name` under share/trainer.
fs::path shipped(const fs::path& name);

}  // namespace trainer::core

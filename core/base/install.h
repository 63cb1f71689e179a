#pragma once

// What came with this trainer. A build folder has the layout of an install.

#include <string_view>

#include "core/base/file.h"

namespace trainer::core {

std::string_view trainer_version();

/// The folder that holds bin/trainer.
fs::path install_prefix();

fs::path bundled_plugins();

/// `name` under share/trainer.
fs::path shipped(const fs::path& name);

}  // namespace trainer::core

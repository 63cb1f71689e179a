#pragma once

#include <string>

#include "core/base/file.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Writes the project of --new-plugin into `folder`, or if that is empty into one called `name`.
/// It replaces no file. Returns what to tell the user.
std::string scaffold(const std::string& name, const std::string& kind, fs::path folder);

}  // namespace trainer::cli

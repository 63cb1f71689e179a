#pragma once

#include "core/base/file.h"
#include "tools/trainer/common.h"

namespace trainer::cli {

/// Writes the weights of `source`, with the names of their classes, in the format that the
/// extension of `target` asks for. Returns a line that says what it wrote.
std::string export_weights(const fs::path& source, const fs::path& target);

}  // namespace trainer::cli

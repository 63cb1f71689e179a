#pragma once

#include "core/base/file.h"
#include "tools/trainer/common.h"

namespace trainer::cli {

/// Writes the weights of `source` to a new file, whose extension chooses the format. Returns the
/// number of tensors.
std::int64_t export_weights(const fs::path& source, const fs::path& target);

}  // namespace trainer::cli

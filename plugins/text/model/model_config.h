#pragma once

#include "../json_file.h"
#include "architecture.h"

namespace text {

/// Reads transformers' config.json. It throws for a setting that would change the results, and that
/// a Decoder does not have.
Architecture architecture_of(const Json& config);

}  // namespace text

#pragma once

#include <string>
#include <vector>

#include "core/config/value.h"
#include "core/plugin/catalog.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A message for each entry of a merged config's `[requires]` that the search path does not meet.
std::vector<std::string> unmet_requirements(const Value& config, Catalog& catalog);

}  // namespace trainer::cli

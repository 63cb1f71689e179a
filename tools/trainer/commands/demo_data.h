#pragma once

#include "core/config/value.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Downloads the demo datasets that the config has paths into. Returns an exit status.
int fetch_demo_data(const Value& config);

}  // namespace trainer::cli

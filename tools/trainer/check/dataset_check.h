#pragma once

#include <string>

#include "core/data/loader.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Reads a few batches again, in another order and from several threads at once. Returns how they
/// differed and what to do about it, or nothing if they did not.
std::string check_repeatability(const DataSource& source);

}  // namespace trainer::cli

#pragma once

#include "tools/trainer/compare/comparison.h"

namespace trainer::cli {

/// A line for each run, for the terminal.
std::string comparison_table(const Comparison& comparison);

}  // namespace trainer::cli

#pragma once

#include "tools/trainer/compare/comparison.h"

namespace trainer::cli {

/// Writes the page of --compare -o, which report/compare.js draws.
void write_report(const Comparison& comparison, const fs::path& file);

}  // namespace trainer::cli

#pragma once

#include "core/data/loader.h"

namespace trainer::core {

/// An error's text if `count` is past the source's `max_skipped_share`, and otherwise nothing.
std::string past_skip_limit(const DataSource& source, const SkipsFiles::Count& count);

/// Throws if the dataset has left out too many files on this rank.
void check_skipped_files(const DataSource& source);

}  // namespace trainer::core

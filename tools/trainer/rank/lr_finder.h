#pragma once

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

constexpr std::int64_t kLrFinderSteps = 121;

/// --find-lr: trains with a learning rate that grows from 1e-7 to 10, or until the loss diverges,
/// and logs a chart and a suggestion. It also writes them to `page`, unless that is empty.
void find_lr(Session& session, const fs::path& page);

}  // namespace trainer::cli

#pragma once

#include "core/train/session.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// --export from a Session that has its weights. Nothing is kept unless the file has given the
/// model's own outputs on other batches.
void export_model(const ExportOptions& target, const RankContext& rank, Session& session);

}  // namespace trainer::cli

#pragma once

#include "core/train/session.h"
#include "tools/trainer/rank_status.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// Predicts for the task's file, or for each file below its folder. If a file fails, the others go
/// on, and an Error at the end names all that failed.
void predict_files(Task& task, const RankContext& rank, Session& session, RankStatus& status);

}  // namespace trainer::cli

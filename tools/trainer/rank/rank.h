#pragma once

#include "tools/trainer/launch/rendezvous.h"
#include "tools/trainer/rank_status.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// One rank's whole life: it connects to the others, makes a Session, and does the task with it.
/// Returns the exit status, and leaves any error in `status` for the supervisor to report.
int run_rank(Task task, int rank, Rendezvous& rendezvous, RankStatus& status);

}  // namespace trainer::cli

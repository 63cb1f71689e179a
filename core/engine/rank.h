#pragma once

#include "core/dist/rendezvous.h"
#include "core/engine/task.h"

namespace trainer::core {

/// One rank's whole life, in a process of its own. It returns the exit status, and leaves any
/// error in the rank's status for the launcher to report.
int run_rank(const Task& task, int rank, Rendezvous& rendezvous);

}  // namespace trainer::core

#pragma once

#include <functional>

#include "core/dist/group.h"
#include "tools/trainer/launch/rendezvous.h"

namespace trainer::cli {

/// Finds the other ranks at the rendezvous, through a TCP store that rank 0 or torchrun serves.
/// Returns once all have joined, and throws unless all plan the same run.
SharedStore join_ranks(const GroupOptions& member, Rendezvous& rendezvous);

/// Says why the backend cannot serve these ranks, as when NCCL's share a GPU. All ranks call it,
/// and get the same answer, which is empty if it can.
std::string obstacle_to_backend(const GroupOptions& member, c10d::Store& store);

/// Ends what `join_ranks` has started, after the run's last collective.
void leave_ranks(const GroupOptions& member, const Rendezvous& rendezvous);

}  // namespace trainer::cli

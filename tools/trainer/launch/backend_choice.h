#pragma once

#include <set>
#include <string>

#include "tools/trainer/launch/placement.h"

namespace trainer::cli {

/// What -d takes: Gloo, the bundled backends whether or not this build has them, and any other
/// installed backend plugin.
std::set<std::string> backend_names();

/// Whether the ranks start MPI, to reduce gradients or only to find each other.
bool starts_mpi(const Placement& placement, const std::string& backend);

struct BackendChoice {
  std::string name;
  std::string warning = {};
};

/// The backend that -d names, else NCCL on GPUs, shared memory for CPU ranks that this process
/// starts, and Gloo for others. Throws, saying how to get it, if the one that is named cannot be
/// used.
BackendChoice choose_backend(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus);

}  // namespace trainer::cli

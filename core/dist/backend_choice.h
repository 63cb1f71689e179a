#pragma once

#include <string>

#include "core/dist/placement.h"

namespace trainer::core {

/// The module of "nccl" or "mpi". It need not exist.
fs::path backend_file(const std::string& name);

struct BackendChoice {
  std::string name;
  std::string warning = {};
};

/// The backend that -d names, else NCCL on GPUs, shared memory for CPU ranks that this process
/// starts, and Gloo for others. Throws, saying how to get it, if the one that is named cannot be
/// used.
BackendChoice choose_backend(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus);

}  // namespace trainer::core

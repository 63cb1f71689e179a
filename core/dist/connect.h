#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "core/dist/rendezvous.h"

namespace trainer::core {

struct Membership {
  int rank = 0;
  int world_size = 1;
  std::string backend;
};

/// Returns once all ranks have connected. With NCCL, Gloo still serves tensors on the CPU.
c10::intrusive_ptr<c10d::ProcessGroup> connect(const Membership& member, Rendezvous& rendezvous);

/// Ends MPI, if this process has started it: mpirun takes any other ending for a failure.
void disconnect();

}  // namespace trainer::core

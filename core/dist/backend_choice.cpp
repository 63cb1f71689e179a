#include "core/dist/backend_choice.h"

#include <set>

#include "core/base/error.h"
#include "core/base/install.h"

namespace trainer::core {
namespace {

/// Why NCCL cannot serve, or nothing.
std::string obstacle_to_nccl(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus) {
  if (!fs::exists(backend_file("nccl"))) {
    return "this build has no NCCL; on a machine with a GPU, tools/run builds it, and so does "
           "TRAINER_PRESET=cuda tools/run";
  }
  if (visible_gpus == 0) {
    return "NCCL needs GPUs, and this run sees none";
  }
  // A wrapper script may have given each of a launcher's ranks its own, so -d nccl is believed.
  const int ranks =
      std::max(placement.ranks, flags.backend.empty() ? placement.ranks_on_these_gpus : 1);
  std::set<int> gpus;
  for (int rank = 0; rank < ranks; ++rank) {
    gpus.insert(choose_gpu(flags.devices, visible_gpus, rank));
  }
  return std::ssize(gpus) < ranks ? "NCCL needs a GPU for each rank, and some would share one" : "";
}

}  // namespace

fs::path backend_file(const std::string& name) {
  return install_prefix() / "lib/trainer/backends" / (name + ".so");
}

BackendChoice choose_backend(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus) {
  const bool several = placement.world_size > 1;
  if (placement.meeting.needs_mpi(flags.backend)) {
    if (!fs::exists(backend_file("mpi"))) {
      fail(
          "this build has no MPI; tools/run builds it, and so does CMake where it finds Open MPI\n"
          "or use Gloo, and name rank 0's host with mpirun -x MASTER_ADDR=HOST");
    }
    if (several && placement.launcher != Launcher::kMpirun &&
        placement.launcher != Launcher::kSlurm) {
      fail(
          "-d mpi takes its ranks from MPI's launcher\nstart it as: mpirun -n {} trainer -d mpi "
          "...; tools/shell has an mpirun, and so has an install's bin",
          placement.world_size);
    }
  }
  if (flags.backend == "nccl" || (flags.backend.empty() && visible_gpus > 0 && several)) {
    const std::string obstacle = obstacle_to_nccl(flags, placement, visible_gpus);
    if (obstacle.empty()) {
      return {.name = "nccl"};
    }
    if (flags.backend.empty()) {
      return {.name = "gloo", .warning = "using Gloo, which is slower: " + obstacle};
    }
    fail("-d nccl: {}\nor use -d gloo", obstacle);
  }
  const bool can_share = placement.has_all_ranks() && visible_gpus == 0;
  if (flags.backend == "shm" && !can_share) {
    fail("-d shm serves only CPU ranks that one trainer starts, as with a plain -W\nleave -d out");
  }
  if (flags.backend.empty()) {
    return {.name = can_share ? "shm" : "gloo"};
  }
  return {.name = flags.backend};
}

}  // namespace trainer::core

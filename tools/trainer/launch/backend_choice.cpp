#include "tools/trainer/launch/backend_choice.h"

#include "core/plugin/runtime_plugins.h"

namespace trainer::cli {
namespace {

std::vector<std::string> installed_backends() { return runtime_plugin_names("backends"); }

bool is_installed(const char* name) { return std::ranges::count(installed_backends(), name) > 0; }

/// Why NCCL cannot serve, or nothing.
std::string obstacle_to_nccl(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus) {
  if (!is_installed("nccl")) {
    return "this build has no NCCL; on a machine with a GPU, tools/run builds it, and so does "
           "TRAINER_PRESET=cuda tools/run";
  }
  if (visible_gpus == 0) {
    return "NCCL needs GPUs, and this run sees none";
  }
  // Another launcher may show each rank other GPUs, so those ranks compare theirs when they meet.
  const int ranks = placement.has_all_ranks() ? placement.ranks : 1;
  std::set<int> gpus;
  for (int rank = 0; rank < ranks; ++rank) {
    gpus.insert(choose_gpu(flags.devices, visible_gpus, rank));
  }
  return std::ssize(gpus) < ranks ? "NCCL needs a GPU for each rank, and some would share one" : "";
}

}  // namespace

std::set<std::string> backend_names() {
  std::set<std::string> names = {"shm", "gloo", "nccl", "mpi"};
  std::ranges::move(installed_backends(), std::inserter(names, names.end()));
  return names;
}

bool starts_mpi(const Placement& placement, const std::string& backend) {
  return backend == "mpi" || placement.rendezvous.via == RendezvousConfig::Via::kBroadcast;
}

BackendChoice choose_backend(const PlacementFlags& flags, const Placement& placement,
                             int visible_gpus) {
  const bool several = placement.world_size > 1;
  if (starts_mpi(placement, flags.backend)) {
    if (!is_installed("mpi")) {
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
  if (flags.backend == "shm" && !is_installed("shm")) {
    fail("-d shm: this build has no shm backend\nleave -d out");
  }
  if (flags.backend.empty()) {
    return {.name = can_share && is_installed("shm") ? "shm" : "gloo"};
  }
  return {.name = flags.backend};
}

}  // namespace trainer::cli

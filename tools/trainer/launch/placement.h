#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/names.h"
#include "tools/trainer/launch/rendezvous.h"

namespace trainer::cli {

/// The flags that say where ranks run.
struct PlacementFlags {
  std::optional<int> world_size;
  std::optional<int> node_rank;
  std::vector<int> ranks_per_node;
  std::string dist_url;
  std::vector<int> devices;
  std::string backend;
  /// Without this, a run has a rank for each GPU by default.
  bool one_rank_by_default = false;
  /// The command line, which tells jobs apart under a launcher that has no name for them.
  std::string command;
};

enum class Launcher : std::uint8_t { kOwn, kNodes, kTorchrun, kMpirun, kSlurm, kPmi };

/// Which of a run's ranks this process starts, and how they find the others.
struct Placement {
  Launcher launcher = Launcher::kOwn;
  int world_size = 1;
  int first_rank = 0;
  int ranks = 1;
  /// The first rank's number among those of its machine.
  int first_local_rank = 0;
  RendezvousConfig rendezvous = {};
  /// torchrun's name for the job, which stays the same when it starts the ranks again.
  std::string job = {};

  bool has_rank_zero() const { return first_rank == 0; }
  bool has_all_ranks() const { return ranks == world_size; }
};

using Environment = std::function<std::optional<std::string>(const std::string& name)>;

/// By --node-rank; else by the variables of torchrun, Kubeflow, mpirun, PMI or Slurm, in that
/// order, since the first ones can run inside the later ones; else on this machine alone.
Placement place(const PlacementFlags& flags, int visible_gpus, const Environment& environment);

/// The GPU of a rank. Ranks take turns if there are fewer than ranks, as under a launcher that
/// shows each rank only its own.
int choose_gpu(const std::vector<int>& devices, int visible_gpus, int local_rank);

}  // namespace trainer::cli

#pragma once

#include <future>
#include <set>
#include <string>

#include "core/checkpoint/checkpoint.h"
#include "core/log/run_folder.h"
#include "core/train/components.h"

namespace trainer::core {

/// Copies the components' state, and has rank 0 write it while training goes on.
class CheckpointWriter {
 public:
  /// The components must have their starting weights.
  CheckpointWriter(const RankContext& rank, Components& components, RunFolder folder);

  /// Call `wait` before this, so that at most one copy is in memory. A collective.
  void save(Manifest manifest);
  /// Throws if the latest save has failed. It does not wait.
  void poll();
  /// Returns once the latest save is on the disk, or throws.
  void wait();

 private:
  void gather_differing(const ComponentStates& states, Snapshot& snapshot) const;
  void write(const Snapshot& snapshot) const;

  const RankContext* rank_;
  Components* components_;
  RunFolder folder_;
  Label label_;
  /// A mask may hold infinities on purpose. The weights that began finite must stay so.
  std::set<std::string> finite_at_start_;
  std::future<void> writing_;
};

}  // namespace trainer::core

#pragma once

#include <future>
#include <set>
#include <string>

#include "core/checkpoint/checkpoint.h"
#include "core/log/run_folder.h"
#include "core/train/components.h"

namespace trainer::core {

/// Has rank 0 write the components' state, and wait for the disk while training goes on.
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
  void take_out_frozen(Snapshot& snapshot);
  void check_finite(const Snapshot& snapshot) const;
  void write(Snapshot snapshot) const;
  /// Runs a part of the save of `step`, and says in its errors what they mean for the run.
  static void attempt(std::int64_t step, const std::function<void()>& part);

  const RankContext* rank_;
  Components* components_;
  RunFolder folder_;
  Label label_;
  host::Metadata metadata_;
  /// A mask may hold infinities on purpose. The weights that began finite must stay so.
  std::set<std::string> finite_at_start_;
  std::map<std::string, Checksum> frozen_files_;
  /// How often each of their tensors had been changed when it was written.
  std::map<std::string, std::int64_t> frozen_versions_;
  std::future<void> writing_;
};

}  // namespace trainer::core

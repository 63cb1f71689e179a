#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/checkpoint/checkpoint.h"

namespace trainer::core {

/// A run's `checkpoints` folder. A crash at any moment leaves every checkpoint in it whole.
class CheckpointStore {
 public:
  explicit CheckpointStore(fs::path folder) : folder_(std::move(folder)) {}

  /// The newest checkpoint that is whole, or none if there is none at all. It changes nothing,
  /// tells `warn` of each damaged one, and throws if all are damaged.
  std::optional<Checkpoint> newest(const std::function<void(const std::string&)>& warn) const;

  /// Clears up for a run that goes on from `resumed`. Later checkpoints are damaged ones, and are
  /// renamed, not deleted.
  void rewind_to(const Checkpoint& resumed) const;

  /// Adds a checkpoint, moves the links, and only then removes all but the last `keep` and the
  /// best.
  void add(const Snapshot& snapshot, std::int64_t keep,
           RankMonitor& monitor = RankMonitor::none()) const;

 private:
  std::map<std::int64_t, fs::path> by_step() const;
  void link(const Manifest& manifest) const;
  void prune(std::int64_t keep) const;

  fs::path folder_;
};

}  // namespace trainer::core

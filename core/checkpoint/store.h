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

  /// The folder that the link "latest" or "best" stands for, which a copy of a run may lack. It is
  /// empty if there is none.
  fs::path behind_link(std::string_view link) const;

  /// Writes weights that all later checkpoints share, unless they are there already. Returns the
  /// entry for Manifest::frozen_files.
  std::pair<std::string, Checksum> add_frozen(const TensorMap& tensors, RankMonitor& monitor) const;

  /// Does the first part of `add` early. After it, the snapshot's tensors may change.
  void begin(Snapshot& snapshot, RankMonitor& monitor) const;

  /// Adds a checkpoint, moves the links, and only then removes all but the last `keep` and the
  /// best.
  void add(Snapshot snapshot, std::int64_t keep, RankMonitor& monitor = RankMonitor::none()) const;

 private:
  /// Runs `write` on the folder of a checkpoint that is not yet whole, and removes it on a failure.
  void write_draft(const Snapshot& snapshot,
                   const std::function<void(const fs::path&)>& write) const;
  std::map<std::int64_t, fs::path> by_step() const;
  void link(const Manifest& manifest) const;
  void prune(std::int64_t keep) const;

  fs::path folder_;
};

}  // namespace trainer::core

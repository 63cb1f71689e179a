#pragma once

#include <future>
#include <set>
#include <string>

#include "core/checkpoint/checkpoint.h"
#include "core/engine/states.h"

namespace trainer::core {

/// Copies the run's state, and has rank 0 write it while training goes on.
class Saver {
 public:
  Saver(Run& run, Assembly& assembly);

  /// A collective. It first waits for the save before it, so at most one copy is in memory.
  void save();
  /// Throws if a save has failed. It does not wait.
  void poll();
  /// Returns once the latest save is on the disk, or throws.
  void wait();

 private:
  void gather_differing(const States& states, Snapshot& snapshot) const;
  void write(const Snapshot& snapshot) const;

  Run* run_;
  Assembly* assembly_;
  /// A mask may hold infinities on purpose. The weights that began finite must stay so.
  std::set<std::string> finite_at_start_;
  std::future<void> writing_;
};

}  // namespace trainer::core

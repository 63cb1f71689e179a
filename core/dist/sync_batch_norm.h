#pragma once

#include "core/dist/group.h"

namespace trainer::core {

/// While it lives, BatchNorm in training mode takes its statistics over all ranks, in any model on
/// this thread. C++ modules cannot be swapped for others, so it stands in for the operator itself.
/// All ranks must run the same BatchNorm layers in the same order.
class SyncBatchNorm {
 public:
  /// Each of this rank's rows counts as `presence` of a sample.
  SyncBatchNorm(const Group& group, double presence);
  SyncBatchNorm(const SyncBatchNorm&) = delete;
  SyncBatchNorm& operator=(const SyncBatchNorm&) = delete;
  ~SyncBatchNorm();
};

}  // namespace trainer::core

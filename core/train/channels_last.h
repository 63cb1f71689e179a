#pragma once

#include <torch/library.h>
#include <trainer/model.h>

#include <atomic>
#include <optional>

#include "core/base/error.h"
#include "core/dist/group.h"

namespace trainer::core {

/// Some code needs the usual layout. The Session has kept nothing that it computed since then, and
/// a new one with `meta.channels_last = false` can go on from the latest checkpoint.
class ChannelsLastConflict : public SharedError {
 public:
  ChannelsLastConflict()
      : SharedError(
            "a view() cannot take channels-last tensors\nuse reshape() in its place, or set "
            "meta.channels_last = false") {}
};

/// Runs 2-D convolutions in the channels-last layout, and notices code that cannot take it.
///
/// Such code calls view() on a tensor whose strides do not allow that. An exception would leave the
/// other ranks waiting, so the call gets a copy, and `check` then fails on all ranks together. The
/// run cannot simply go on, since a write to the copy would not reach the tensor behind it.
class ChannelsLast {
 public:
  void convert(Model& model);

  bool has_conflict() const { return has_conflict_; }
  /// Throws a ChannelsLastConflict if any rank has one. A collective.
  void check(const Group& group) const;

 private:
  void watch_views();

  std::atomic<bool> has_conflict_ = false;
  std::optional<torch::Library> view_kernel_;
};

}  // namespace trainer::core

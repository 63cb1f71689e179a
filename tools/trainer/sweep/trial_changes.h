#pragma once

#include "core/config/value.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// How the resolved config of a trial differs from the one that its run has saved.
struct TrialChanges {
  TrialChanges(const Value& saved, const Value& current);

  /// A line for each change that could alter the results. Such a trial could not be compared with
  /// a new one, even if only its length has grown: a schedule or an early stop depends on that.
  std::vector<std::string> refused;
  /// Whether a callback that only tracks the run was added, removed or changed.
  bool has_other_tracking = false;
};

}  // namespace trainer::cli

#pragma once

#include <functional>

#include "core/log/run_folder.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Makes a folder one run's own, for as long as this object lives here or in a forked process.
class RunClaim {
 public:
  enum class Intent : std::uint8_t { kStart, kResume, kStartOrResume };

  struct Options {
    Intent intent = Intent::kStart;
    /// The launcher's name for the job, if it has one.
    std::string job = {};
    /// The seconds to wait for a run that is on its way out.
    double patience = 0;
    std::function<void(const std::string&)> on_wait = {};
  };

  /// Makes `folder` hold its folder. Throws if another run is using it, or if starting there would
  /// overwrite anything.
  RunClaim(RunFolder& folder, const Options& options);

  /// Whether the latest claim of `folder` was for the job of this name.
  static bool was_made_for(const RunFolder& folder, const std::string& job);

 private:
  File folder_lock_;
  File file_lock_;
};

}  // namespace trainer::cli

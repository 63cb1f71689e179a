#pragma once

// Applies `[meta]` to the process that a rank runs in.

#include <c10/util/Exception.h>

#include <set>

#include "core/config/settings.h"
#include "core/log/log.h"
#include "core/train/device_setup.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The GPUs that a run with these settings would use.
int visible_gpus(const MetaSettings& meta);

/// Applies `[meta]` to this process, once. The rank computes on `device`, and shares its cores with
/// so many ranks, itself included.
Runtime configure_runtime(const MetaSettings& meta, c10::Device device, int ranks_on_these_cores,
                          Log& log);

/// The same for a process that is someone else's, in which it changes nothing.
Runtime adopt_runtime(const MetaSettings& meta, c10::Device device, Log& log);

/// Sends LibTorch's warnings on this thread to the log, each once.
class TorchWarnings : public c10::WarningHandler {
 public:
  explicit TorchWarnings(Log& log) : log_(&log), guard_(this) {}
  void process(const c10::Warning& warning) override;

 private:
  Log* log_;
  std::set<std::pair<std::string, std::uint32_t>> seen_;
  c10::WarningUtils::WarningHandlerGuard guard_;
};

}  // namespace trainer::cli

#pragma once

#include <chrono>
#include <csignal>

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// `trainer.train.max_seconds`: interrupts a Session early enough for it to save in time. The
/// ranks then stop together, as after a signal to one of them.
class TimeLimit : public host::MetricsSink {
 public:
  using Clock = std::chrono::steady_clock;
  /// The Interrupts::stop that it sets.
  static constexpr int kInterrupt = SIGALRM;

  TimeLimit(Interrupts& interrupts, Clock::time_point started)
      : interrupts_(&interrupts), started_(started) {}

  /// The seconds of a limit that are kept for what cannot be foreseen.
  static double reserve(double limit) { return std::max(limit / 100, std::min(limit / 3, 4.0)); }

  /// Does nothing if the session's config has no limit. This object must outlive the session.
  void watch(core::Session& session);

  void add_metrics(const host::MetricsRow& /*row*/) override {}
  void show_progress(const host::ProgressUpdate& progress) override;

 private:
  Interrupts* interrupts_;
  Clock::time_point started_;
  Clock::time_point latest_;
  /// The limit, less the time to save and to end.
  Seconds budget_{0};
  Seconds longest_step_{0};
  std::int64_t steps_ = 0;
};

}  // namespace trainer::cli

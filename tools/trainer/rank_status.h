#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "core/base/interrupts.h"
#include "core/base/rank_monitor.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A second Ctrl-C ends a run at once. The pause tells it from one signal that comes by two routes.
constexpr std::chrono::milliseconds kSecondCtrlCAfter{300};

/// What a rank shows the process that started it. It lies in shared memory, so it outlives a crash
/// and can be read while the rank is stuck.
struct RankStatus final : RankMonitor {
  void report_progress() override { ++ticks; }
  void set_phase(Phase phase, bool active) override;
  const char* set_activity(const char* name) override;
  void report_exception(const std::string& text) override;
  void set_error(std::string_view message);

  /// How long the rank has waited for the others, without a wait that still goes on.
  std::chrono::steady_clock::duration time_waiting() const { return waited; }

  /// From now on, this process records signals and crashes here. Without a supervisor, it also does
  /// the supervisor's part: it ends at once on a signal before training, or on a second Ctrl-C.
  void handle_signals(bool has_supervisor);

  /// It grows with any progress.
  std::atomic<std::uint64_t> ticks = 0;
  std::atomic<bool> preparing = false;
  std::atomic<bool> waiting = false;
  std::atomic<std::chrono::steady_clock::time_point> waiting_since;
  std::atomic<std::chrono::steady_clock::duration> waited;
  std::atomic<bool> saving = false;
  /// Whether the work has begun. A failure before that counts as a mistake in the set-up.
  std::atomic<bool> training = false;
  /// `error` is a mistake in the set-up all the same, which showed before the first update.
  std::atomic<bool> is_mistake = false;
  Interrupts interrupts;
  std::atomic<int> gpu_count = 0;
  /// The ranks have turned `meta.channels_last` off, and a restart must leave it off.
  std::atomic<bool> dropped_channels_last = false;
  std::atomic<bool> finished = false;
  /// All ranks reached `error` together, so it belongs to none of them.
  std::atomic<bool> error_is_shared = false;
  /// The models and the loss, for explain_gpu_error. Only the rank's own process can read it.
  std::string suspects;
  std::array<char, 1024> activity{};
  std::array<char, 65536> error{};
};

}  // namespace trainer::cli

#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace trainer::core {

/// What a rank shows its launcher. It lies in shared memory, so it outlives a crash and can be
/// read while the rank is stuck.
struct RankStatus {
  /// Grows with any progress.
  std::atomic<std::uint64_t> ticks = 0;
  /// Preparing data may take any time.
  std::atomic<bool> preparing = false;
  std::atomic<bool> training = false;
  /// Inside a collective: a hang or an error now is another rank's doing.
  std::atomic<bool> waiting = false;
  std::atomic<bool> saving = false;
  /// The latest signal that asks to save and stop.
  std::atomic<int> stop_signal = 0;
  std::atomic<bool> save_signal = false;
  std::atomic<int> gpu_count = 0;
  std::atomic<bool> finished = false;
  /// All ranks reached `error` together, so it belongs to none of them.
  std::atomic<bool> error_is_shared = false;
  std::array<char, 1024> activity{};
  std::array<char, 65536> error{};

  void set_error(std::string_view message);
};

/// This process's status. Signal handlers need it, which is why it is global.
RankStatus& own_status();

/// Makes `status` this process's own, and has signals and crashes recorded in it.
void adopt_status(RankStatus& status);

/// Names what this thread is doing, usually a component, for the report of a crash or a hang.
class Activity {
 public:
  /// `label` must outlive this object.
  explicit Activity(const std::string& label);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

 private:
  const char* previous_;
};

/// Runs a collective. An exception leaves `waiting` set, which marks it as a consequence.
template <class Collective>
void waiting_for_peers(const Collective& collective) {
  own_status().waiting = true;
  collective();
  own_status().waiting = false;
}

}  // namespace trainer::core

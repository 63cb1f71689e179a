#pragma once

#include <cstdint>
#include <string>

namespace trainer::core {

/// Hears what a rank is doing, so that whoever started it can explain a crash or a hang. Any thread
/// may call it. This base class ignores everything.
class RankMonitor {
 public:
  enum class Phase : std::uint8_t {
    kPreparingData,    ///< may take any time
    kWaitingForRanks,  ///< a hang or an error now is another rank's doing
    kSaving,           ///< a checkpoint is being written in the background
  };

  virtual ~RankMonitor() = default;
  virtual void report_progress() {}
  virtual void set_phase(Phase /*phase*/, bool /*active*/) {}
  /// A plugin's code has thrown this. The rank may crash before the exception is caught.
  virtual void report_exception(const std::string& /*text*/) {}
  /// Names what the calling thread is running, and returns the name that it had before.
  virtual const char* set_activity(const char* /*name*/) { return ""; }

  static RankMonitor& none() {
    static RankMonitor monitor;
    return monitor;
  }
};

/// How errors and crash reports name some code, such as "[model] vision.CNN".
struct Label {
  std::string text;
  RankMonitor* monitor = &RankMonitor::none();
};

/// Tells the monitor that this thread runs the code of `label`, until the end of the scope.
class Activity {
 public:
  /// `label` must outlive this object.
  explicit Activity(const Label& label)
      : monitor_(label.monitor), previous_(monitor_->set_activity(label.text.c_str())) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() { monitor_->set_activity(previous_); }

 private:
  RankMonitor* monitor_;
  const char* previous_;
};

}  // namespace trainer::core

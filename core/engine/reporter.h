#pragma once

#include <chrono>

#include "core/engine/evaluate.h"
#include "core/engine/stepper.h"

namespace trainer::core {

using Seconds = std::chrono::duration<double>;

/// Tells how training is going: on the terminal, in the history, and in summary.json.
class Reporter {
 public:
  Reporter(Run& run, const Assembly& assembly, const Stepper& stepper);

  /// `spent` includes `waited`, the time for the step's data.
  void count_step(std::int64_t samples, Seconds spent, Seconds waited);
  /// Writes the training line for the steps since the last one. A collective.
  void log_training();
  void log_validation(const Evaluation& evaluation) const;
  void write_summary(std::string_view status) const;
  /// The last words on the terminal.
  void conclude(std::string_view outcome) const;

 private:
  struct Pace {
    std::int64_t steps = 0;
    std::int64_t samples = 0;
    Seconds spent{0};
    Seconds waited{0};

    double samples_per_second() const {
      return steps == 0 ? 0 : static_cast<double>(samples) / spent.count();
    }
  };

  std::string epoch_title() const;
  void show_progress();

  Run* run_;
  const Assembly* assembly_;
  const Stepper* stepper_;
  Pace since_start_;
  Pace since_line_;
  std::optional<double> logged_loss_;
  Throttle redraw_{std::chrono::milliseconds(100)};
  Throttle plain_line_{std::chrono::seconds(5)};
};

}  // namespace trainer::core

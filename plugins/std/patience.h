#pragma once

#include <trainer/plugin.h>

#include <cmath>
#include <optional>
#include <stdexcept>

namespace standard {

/// Counts the validations since the monitored score last improved.
class Patience {
 public:
  explicit Patience(const trainer::Context& context) : context_(context) {
    if (!context.has_validation()) {
      throw std::invalid_argument(
          "it follows the validation score, so it needs a [validation_dataset]");
    }
  }

  /// Calls `react` after each validation of the schedule.
  void subscribe(trainer::Events& events, const std::function<void()>& react) const {
    events.on(trainer::Event::kScored, [this, react] {
      if (context_.validation_was_scheduled()) {
        react();
      }
    });
  }

  /// Takes the latest score, which must beat the best by more than `absolute` plus `relative`
  /// times its size. Returns the count.
  int64_t observe(double absolute, double relative) {
    const std::optional<double> score = context_.monitored_score();
    if (!score) {
      throw std::runtime_error(
          "validation gave no score to follow; set trainer.validation.monitor");
    }
    const double sign = context_.higher_is_better() ? 1 : -1;
    if (std::isfinite(*score) &&
        (!best_ || sign * (*score - *best_) > absolute + (relative * std::abs(*best_)))) {
      best_ = score;
      return count_ = 0;
    }
    return ++count_;
  }

  void forgive() { count_ = 0; }

  void save_state(trainer::State& state) const {
    state.set_integer("without_improvement", count_);
    if (best_) {
      state.set_real("best", *best_);
    }
  }

  void load_state(const trainer::State& state) {
    if (context_.monitor_changed()) {
      return;
    }
    count_ = state.integer("without_improvement");
    if (state.contains("best")) {
      best_ = state.real("best");
    }
  }

 private:
  trainer::Context context_;
  std::optional<double> best_;
  int64_t count_ = 0;
};

}  // namespace standard

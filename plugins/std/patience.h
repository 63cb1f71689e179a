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

  void save(trainer::State& state) const {
    state.set_integer("without_improvement", count_);
    if (best_) {
      state.set_real("best", *best_);
      state.set_integer("higher_is_better", context_.higher_is_better() ? 1 : 0);
    }
  }

  void load(const trainer::State& state) {
    count_ = state.integer("without_improvement");
    // A best score from the other direction could never be beaten.
    if (state.contains("best") &&
        (state.integer("higher_is_better") == 1) == context_.higher_is_better()) {
      best_ = state.real("best");
    }
  }

 private:
  trainer::Context context_;
  std::optional<double> best_;
  int64_t count_ = 0;
};

}  // namespace standard

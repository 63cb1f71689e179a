#pragma once

#include <trainer/version.h>

#include <array>
#include <cstdint>

namespace trainer {

namespace detail {
struct ProgressFacts;
}

/// How far a run has come. A step is one round of optimizer updates.
class TRAINER_API Progress {
 public:
  explicit Progress(const detail::ProgressFacts& facts);

  /// Steps finished: 0 during the first.
  std::int64_t step() const;
  /// Epochs finished: 0 during the first.
  std::int64_t epoch() const;
  std::int64_t total_steps() const;
  /// A last epoch that is cut short counts.
  std::int64_t total_epochs() const;
  std::int64_t steps_per_epoch() const;
  /// From 0 to 1. It is step / total_steps, but without a jump if a resume changes the batch size.
  double fraction() const;

  /// The same moment, in a run that begins `steps` later.
  Progress after(std::int64_t steps) const;

 private:
  std::array<std::int64_t, 12> values_{};  // the spare room lets this class grow
};

}  // namespace trainer

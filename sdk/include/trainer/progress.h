#pragma once

#include <trainer/version.h>

#include <array>
#include <cstdint>

namespace trainer {

/// How far a run has come. A step is one round of optimizer updates.
class TRAINER_API Progress {
 public:
  Progress(std::int64_t step, std::int64_t epoch, std::int64_t total_steps,
           std::int64_t steps_per_epoch);

  /// Steps finished: 0 during the first.
  std::int64_t step() const;
  /// Epochs finished: 0 during the first.
  std::int64_t epoch() const;
  std::int64_t total_steps() const;
  std::int64_t steps_per_epoch() const;

 private:
  std::array<std::int64_t, 12> values_{};  // the spare room lets this class grow
};

}  // namespace trainer

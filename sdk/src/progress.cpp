#include <trainer/progress.h>

namespace trainer {

Progress::Progress(std::int64_t step, std::int64_t epoch, std::int64_t total_steps,
                   std::int64_t steps_per_epoch)
    : values_{step, epoch, total_steps, steps_per_epoch} {}

std::int64_t Progress::step() const { return values_[0]; }
std::int64_t Progress::epoch() const { return values_[1]; }
std::int64_t Progress::total_steps() const { return values_[2]; }
std::int64_t Progress::steps_per_epoch() const { return values_[3]; }

}  // namespace trainer

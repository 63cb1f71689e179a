#include "tools/common/time_limit.h"

namespace trainer::cli {
namespace {

/// A slow disk, or a busy shared one.
constexpr double kSavedBytesPerSecond = 100e6;
/// A request travels with the next step's gradients, and a GPU's results are read a step late.
constexpr int kStepsToStop = 3;

double total_bytes(const NamedTensors& tensors) {
  double bytes = 0;
  for (const auto& entry : tensors) {
    bytes += static_cast<double>(entry.second.nbytes());
  }
  return bytes;
}

}  // namespace

void TimeLimit::watch(core::Session& session) {
  const std::optional<double> limit = session.rank().settings().trainer.train.max_seconds;
  if (!limit) {
    return;
  }
  const Models& models = session.components().models;
  // Adam keeps two numbers for each trained one.
  const double checkpoint = total_bytes(models.weights()) + (2 * total_bytes(models.trainable()));
  budget_ = Seconds(*limit - (checkpoint / kSavedBytesPerSecond) - reserve(*limit));
  latest_ = Clock::now();
  session.add_sink(*this);
}

void TimeLimit::show_progress(const host::ProgressUpdate& /*progress*/) {
  const Clock::time_point now = Clock::now();
  const Seconds step = now - std::exchange(latest_, now);
  // The first step warms up, and says little about the later ones.
  longest_step_ = ++steps_ <= 2 ? step : std::max(longest_step_, step);
  if (now - started_ + kStepsToStop * longest_step_ >= budget_) {
    int none = 0;
    interrupts_->stop.compare_exchange_strong(none, kInterrupt);
  }
}

}  // namespace trainer::cli

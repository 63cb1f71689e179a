#pragma once

#include <deque>
#include <vector>

#include "core/engine/assembly.h"

namespace trainer::core {

/// One step's samples and updates, kept until its numbers have been read.
struct StepRecord {
  std::int64_t step = 0;
  std::vector<MicroBatch> parts;
  std::vector<Update> updates;
};

/// Takes training steps, and reads their results. All of its functions are collectives.
class Stepper : private detail::TrainStepHost {
 public:
  Stepper(Run& run, Assembly& assembly);

  /// Runs the trainer's step on `parts`, and advances the run's position.
  void step(std::vector<MicroBatch> parts);

  /// Reads the results that are still on their way. On a GPU, `step` leaves its own unread, so
  /// that the device always has work.
  void settle() { settle_all_but(0); }

  /// Whether some rank has had a request since the last call. All ranks get the same answer.
  bool take_attention();

  /// The latest loss; and the learning rates and loss scales, by their names in the logs.
  double latest_loss() const { return latest_loss_; }
  const Scores& rates() const { return rates_; }

 private:
  void optimize(detail::OptimizerHost& optimizer, const Closure& closure) override;
  bool has_request() const;
  void advance(const std::vector<MicroBatch>& parts);
  void settle_all_but(std::size_t unread);
  void record(const Update& update, const UpdateNumbers& numbers);
  void on_non_finite(const StepRecord& step, const Update& update);

  Run* run_;
  Assembly* assembly_;
  bool skips_;
  std::deque<StepRecord> pending_;
  /// Each buffer's value before the step, for when a step is skipped.
  std::vector<at::Tensor> clean_buffers_;
  std::int64_t skipped_in_a_row_ = 0;
  bool attention_ = false;
  double latest_loss_ = 0;
  Scores rates_;
};

}  // namespace trainer::core

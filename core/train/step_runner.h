#pragma once

#include <deque>
#include <vector>

#include "core/log/metrics_logger.h"
#include "core/train/components.h"
#include "core/train/non_finite.h"

namespace trainer::core {

/// Calls the trainer's train_step, and later reads its results: it logs them, and stops or skips a
/// step that was not finite.
class StepRunner : private detail::TrainStepHost {
 public:
  /// `has_request` says whether this rank has something that the others must hear.
  StepRunner(const RankContext& rank, Components& components, MetricsLogger& logger,
             std::function<bool()> has_request);

  /// A collective.
  void run(std::vector<MicroBatch> micro_batches, const Progress& progress);

  /// Reads the results of the steps so far, and returns how many of them were skipped. On an
  /// asynchronous device, it leaves the latest one unread unless told to `wait`. A collective.
  std::int64_t read_results(bool wait);

  /// Whether some rank has had a request since the last call. All ranks get the same answer.
  bool take_pending_request();

  double latest_loss() const { return latest_loss_; }
  /// What each optimizer's loss is called in the logs.
  std::vector<std::string> loss_names() const;

 private:
  void optimize(detail::OptimizerHost& optimizer, const Closure& closure) override;
  std::string suffix_of(const std::string& optimizer) const;
  void log_update(const Update& update, const UpdateResult& result);
  void skip_or_throw(const StepRecord& step, const Update& update);

  const RankContext* rank_;
  Components* components_;
  MetricsLogger* logger_;
  std::function<bool()> has_request_;
  bool skips_;
  const Progress* progress_ = nullptr;
  std::deque<StepRecord> unread_;
  /// Each buffer's value before the step, to put back if the step is skipped.
  std::vector<at::Tensor> clean_buffers_;
  std::int64_t skipped_in_a_row_ = 0;
  bool pending_request_ = false;
  double latest_loss_ = 0;
};

}  // namespace trainer::core

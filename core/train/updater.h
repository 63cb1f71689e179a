#pragma once

#include <c10/core/Event.h>
#include <trainer/optimizer.h>
#include <trainer/scheduler.h>

#include <optional>
#include <span>
#include <string>

#include "core/data/loader.h"
#include "core/dist/gradient_sync.h"
#include "core/train/grad_scaler.h"
#include "core/train/graphed_gradients.h"
#include "sdk/host/fine_tuning.h"
#include "sdk/host/hosts.h"

namespace trainer::core {

/// It is loaded only for a run that uses one of its keys.
const host::FineTuningPlugin& fine_tuning_plugin();

/// The numbers of one update, which are the same on all ranks.
struct UpdateResult {
  double weight = 0;
  double weighted_loss = 0;
  /// Whether some rank has a request, such as to stop, that the others have yet to hear.
  bool pending_request = false;
  double gradient_norm = 0;
  /// 0 unless the run is in fp16.
  double loss_scale = 0;
  bool scale_could_fall = false;

  /// The gradient did not fit fp16 at this scale, which is to be expected now and then.
  bool overflowed() const { return !finite() && std::isfinite(weighted_loss) && scale_could_fall; }
  bool finite() const {
    return std::isfinite(weighted_loss) && (weight == 0 || std::isfinite(gradient_norm));
  }
};

/// An update that the device may still be working on.
class Update {
 public:
  Update(std::string optimizer, double rate, std::vector<LossValue> losses,
         const at::Tensor& numbers);

  /// Waits for this update, but not for work that was queued after it.
  UpdateResult result() const;

  std::string optimizer;
  double rate;
  /// This rank's loss for each micro-batch that had samples.
  std::vector<LossValue> losses;

 private:
  at::Tensor numbers_;
  std::optional<c10::Event> copied_;
};

/// A component with the words that name it in errors: "[model] vision.CNN".
template <class T>
struct Labelled {
  T* component = nullptr;
  Label label;
};

/// Takes one optimizer from a trainer's closure to new weights: forward and backward passes, the
/// sum over ranks, the check for NaNs, clipping, and the optimizer's step.
class Updater : public detail::OptimizerHost {
 public:
  /// The length of the totals that it hands to GradientSync::finish.
  static constexpr std::int64_t kSummedTotals = 3;

  struct Parts {
    std::string name;
    NamedTensors parameters;
    Labelled<Optimizer> optimizer;
    /// It is null unless the optimizer's state is split over the ranks.
    host::OptimizerShard* shard = nullptr;
    /// It has no component if the learning rate is constant.
    Labelled<Scheduler> scheduler;
    std::unique_ptr<GradientSync> gradient_sync;
    std::optional<double> max_grad_norm;
  };

  Updater(const RankContext& rank, Parts parts);

  const std::string& name() const { return parts_.name; }
  const Optimizer& optimizer() const { return *parts_.optimizer.component; }
  void set_scheduler(const Labelled<Scheduler>& scheduler) { parts_.scheduler = scheduler; }
  /// There is one only in fp16.
  std::optional<GradScaler>& grad_scaler() { return grad_scaler_; }

  /// It is null unless the run uses CUDA graphs.
  host::StepGraph* graph() { return graphed_ ? &graphed_->graph() : nullptr; }

  /// If the loss or a gradient is not finite on any rank, no rank changes anything. A collective.
  Update update(std::span<const MicroBatch> micro_batches, const Closure& closure,
                const Progress& progress, bool pending_request);

 private:
  at::Tensor backpropagate(std::span<const MicroBatch> micro_batches, const Closure& closure,
                           bool pending_request, double samples, std::vector<LossValue>& losses);
  Gradients compute_gradients(std::span<const MicroBatch> micro_batches, const Closure& closure,
                              bool pending_request);
  void refuse_sparse_gradients() const;
  std::vector<at::Tensor> gradients();
  double rate_factor(const Progress& progress) const;
  void apply(const Gradients& gradients, double factor) const;

  const RankContext* rank_;
  Parts parts_;
  std::optional<GradScaler> grad_scaler_;
  std::unique_ptr<GraphedGradients> graphed_;
  /// It is empty unless activations are recomputed.
  host::ForwardMode recompute_;
  Label backward_label_;
  bool warned_of_no_gradients_ = false;
};

}  // namespace trainer::core

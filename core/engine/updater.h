#pragma once

#include <c10/core/Event.h>
#include <trainer/optimizer.h>
#include <trainer/scheduler.h>

#include <optional>
#include <span>
#include <string>

#include "core/data/loader.h"
#include "core/dist/backward.h"
#include "core/engine/loss_scale.h"
#include "core/engine/run.h"

namespace trainer::core {

using Closure = std::function<LossValue(const Batch&)>;

/// What an update came to, over all ranks.
struct UpdateNumbers {
  double weight = 0;
  double weighted_loss = 0;
  /// Some rank has a request that all must hear.
  bool attention = false;
  double gradient_norm = 0;
  /// 0 unless the run is in fp16.
  double loss_scale = 0;

  /// The gradient did not fit fp16 at this scale, which is to be expected now and then.
  bool overflowed() const { return !finite() && std::isfinite(weighted_loss) && loss_scale > 1; }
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
  UpdateNumbers numbers() const;

  std::string optimizer;
  double rate;
  /// This rank's, for each micro-batch with samples.
  std::vector<LossValue> losses;

 private:
  at::Tensor numbers_;
  std::optional<c10::Event> copied_;
};

/// A component with the words that name it in errors: "[model] vision.CNN".
template <class T>
struct Labelled {
  T* component = nullptr;
  std::string label;
};

/// Everything between a trainer's closure and new weights, for one optimizer.
class Updater : public detail::OptimizerHost {
 public:
  Updater(const Run& run, std::string name, Labelled<Optimizer> optimizer,
          Labelled<Scheduler> scheduler, NamedTensors parameters, std::optional<double> clip);

  const std::string& name() const { return name_; }
  /// Only in fp16.
  std::optional<LossScale>& loss_scale() { return loss_scale_; }

  /// A collective. If the loss or a gradient is not finite on any rank, no rank changes anything.
  Update update(std::span<const MicroBatch> parts, const Closure& closure, bool attention);

 private:
  at::Tensor backpropagate(std::span<const MicroBatch> parts, const Closure& closure,
                           bool attention, double samples, std::vector<LossValue>& losses);
  std::vector<at::Tensor> gradients();
  double rate_factor() const;
  void apply(const std::vector<at::Tensor>& gradients, double factor, const at::Tensor& divisor,
             const at::Tensor& skip) const;

  const Run* run_;
  std::string name_;
  Labelled<Optimizer> optimizer_;
  Labelled<Scheduler> scheduler_;
  NamedTensors parameters_;
  std::optional<double> clip_;
  std::optional<LossScale> loss_scale_;
  Backward backward_;
  std::string backward_label_;
  bool warned_of_no_gradients_ = false;
};

}  // namespace trainer::core

#pragma once

#include <trainer/context.h>

#include <functional>

namespace trainer {

namespace detail {
class TrainStepHost;
class EvalStepHost;
}  // namespace detail

/// One training step: this rank's micro-batches, of which there can be none at an epoch's end.
class TRAINER_API TrainStep {
 public:
  explicit TrainStep(detail::TrainStepHost& host) : host_(&host) {}

  /// Takes one update. The host calls `closure` on each micro-batch under autocast, sends the
  /// backward pass into this optimizer's parameters only, averages over micro-batches and ranks by
  /// the loss's weight, checks that all is finite, clips, and updates.
  /// All ranks must optimize the same optimizers in the same order.
  void optimize(const OptimizerRef& optimizer,
                const std::function<LossValue(const Batch&)>& closure);

 private:
  detail::TrainStepHost* host_;
};

/// One validation batch. Models are in evaluation mode, under autocast, with gradients off.
class TRAINER_API EvalStep {
 public:
  explicit EvalStep(detail::EvalStepHost& host) : host_(&host) {}

  const Batch& batch() const;
  /// Counts toward the validation "loss".
  void add_loss(const LossValue& loss);
  /// Gives `output` and the batch to every `[metrics.NAME]`.
  void score(const Batch& output);
  /// For the trainer's own scores, which are reported under the names given. The names that
  /// Context::log_scalar refuses are refused here too.
  Sums sums();
  /// One sample's own scores, as a line of the run's scores/step-<N>.jsonl.
  void add_sample(std::string_view name, const Scores& scores);

 private:
  detail::EvalStepHost* host_;
};

/// What happens in a step. The loop around it belongs to the host.
class TRAINER_API Trainer : public Component {
 public:
  static constexpr Kind kKind = Kind::kTrainer;
  ~Trainer() override;

  virtual void train_step(TrainStep& step) = 0;
  virtual void eval_step(EvalStep& step) = 0;
};

/// Opt-in for trainers: turn a validation's merged means into what is reported, for a score that
/// is not itself a mean. All ranks get the same means, and must give the same result.
class TRAINER_API Summarizes {
 public:
  virtual ~Summarizes();
  virtual Scores summarize(Scores means) const = 0;
};

}  // namespace trainer

#pragma once

#include <trainer/component.h>
#include <trainer/state.h>

namespace trainer {

/// Updates the parameters that Context::parameters gives its constructor, and saves its state
/// under their names.
class TRAINER_API Optimizer : public Component, public Stateful {
 public:
  static constexpr Kind kKind = Kind::kOptimizer;
  ~Optimizer() override;

  /// The configured learning rate, for the logs.
  virtual double rate() const = 0;
  /// Called with gradient mode off. The gradients are finite, averaged and clipped, and have their
  /// parameter's strides. A parameter that no rank used has none, and must stay as it is.
  virtual void step(double rate_factor) = 0;
};

/// Opt-in for optimizers whose kernels can scale and skip by themselves. That saves a pass over
/// the gradients, and the host need not wait for the device. It is called in place of `step`.
class TRAINER_API FusesStep {
 public:
  virtual ~FusesStep();
  /// Both tensors hold one float, on the parameters' device. Divide each gradient by `divisor`
  /// first. If `skip` is 1, change nothing: the gradients may not be finite.
  virtual void fused_step(double rate_factor, const at::Tensor& divisor,
                          const at::Tensor& skip) = 0;
};

/// Opt-in for optimizers that `trainer.train.shard_optimizer` can split over the ranks. Each rank's
/// optimizer then gets all parameters, and gradients only for that rank's share. So it must update
/// each parameter independently of the others, make a parameter's state only when it first has a
/// gradient, save it as "PARAMETER.KIND", and load a State that lacks some parameters.
class TRAINER_API Shardable {
 public:
  virtual ~Shardable();
  /// Whether each element's update is independent too, as in Adam. After construction, a large
  /// parameter may then be replaced with a flat slice of it, which makes the shares even.
  virtual bool is_elementwise() const = 0;
};

}  // namespace trainer

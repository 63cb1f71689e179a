#pragma once

#include <trainer/batch.h>
#include <trainer/component.h>

namespace trainer {

struct LossValue {
  /// One number: the mean over whatever `weight` counts.
  at::Tensor mean;
  /// How many tokens, joints or the like the mean is over. Left undefined, it is the number of
  /// samples. The host weights micro-batches and ranks by it, so that their gradient is that of
  /// one large batch. With a weight of 0, the mean must still be finite.
  at::Tensor weight = {};
  /// Parts of the loss, each one number, to log as "loss/NAME".
  NamedTensors terms = {};
  detail::Spare spare = {};
};

class TRAINER_API Loss : public Component {
 public:
  static constexpr Kind kKind = Kind::kLoss;
  ~Loss() override;

  virtual LossValue compute(const Batch& output, const Batch& batch) = 0;
};

/// Opt-in for losses that read an output as the logit of a yes-or-no label, if the target has a
/// value for each output. --predict then gives each label's probability.
class TRAINER_API AppliesSigmoid {
 public:
  virtual ~AppliesSigmoid();
  virtual bool applies_sigmoid() const = 0;
};

}  // namespace trainer

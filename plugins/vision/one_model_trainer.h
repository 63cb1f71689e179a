#pragma once

#include <trainer/plugin.h>

namespace vision {

/// Trains as std.Supervised does, for a trainer that has its own form of predictions.
class OneModelTrainer : public trainer::Trainer,
                        public trainer::Predicts,
                        public trainer::Stateless {
 public:
  explicit OneModelTrainer(const trainer::Context& context)
      : model_(context.model()), loss_(context.loss()), optimizer_(context.optimizer()) {}

  void train_step(trainer::TrainStep& step) final {
    step.optimize(optimizer_,
                  [&](const trainer::Batch& batch) { return loss_(model_(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) final {
    const trainer::Batch output = model_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

 protected:
  const trainer::ModelRef& model() const { return model_; }

 private:
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
};

}  // namespace vision

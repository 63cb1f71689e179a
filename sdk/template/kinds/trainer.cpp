#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  double noise = 0.1;

  static void describe(trainer::Args<Options>& args) {
    args.field("noise", &Options::noise, "The standard deviation of the noise on each input.")
        .min(0);
  }
};

/// The host has the loop around these steps, with DDP, accumulation, autocast and checkpoints.
class Noisy : public trainer::Trainer {
 public:
  Noisy(const Options& options, const trainer::Context& context)
      : noise_(options.noise),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()) {}

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](trainer::Batch batch) {
      batch.set("input", batch["input"] + noise_ * torch::randn_like(batch["input"]));
      return loss_(model_(batch), batch);
    });
  }

  void eval_step(trainer::EvalStep& step) override {
    const trainer::Batch output = model_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

 private:
  double noise_;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Noisy, Options>("Noisy", "Supervised training on noisy inputs.");
}

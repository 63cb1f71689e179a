#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  double lr = 0.05;
  double momentum = 0.9;

  static void describe(trainer::Args<Options>& args) {
    args.field("lr", &Options::lr, "The learning rate.").min(0);
    args.field("momentum", &Options::momentum, "The share of the last update that is kept.")
        .min(0)
        .below(1);
  }
};

class Momentum : public trainer::Optimizer {
 public:
  Momentum(const Options& options, const trainer::Context& context)
      : options_(options), parameters_(context.parameters()) {
    for (const auto& [name, parameter] : parameters_) {
      velocities_[name] = torch::zeros_like(parameter);
    }
  }

  double rate() const override { return options_.lr; }

  void step(double rate_factor) override {
    for (const auto& [name, parameter] : parameters_) {
      if (parameter.grad().defined()) {
        velocities_[name].mul_(options_.momentum).add_(parameter.grad());
        parameter.sub_(velocities_[name], options_.lr * rate_factor);
      }
    }
  }

  void save_state(trainer::State& state) const override {
    for (const auto& [name, velocity] : velocities_) {
      state.set_tensor(name, velocity);
    }
  }

  void load_state(const trainer::State& state) override {
    for (const auto& [name, velocity] : velocities_) {
      velocity.copy_(state.tensor(name));
    }
  }

 private:
  Options options_;
  trainer::NamedTensors parameters_;
  std::map<std::string, torch::Tensor> velocities_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Momentum, Options>("Momentum", "Gradient descent with momentum.");
}

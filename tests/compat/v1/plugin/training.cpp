#include <fstream>

#include "components.h"

namespace frozen {
namespace {

using trainer::Event;

class Steps : public trainer::Trainer, public trainer::Summarizes, public trainer::Predicts {
 public:
  explicit Steps(const Context& context)
      : model_(context.model()), loss_(context.loss()), optimizer_(context.optimizer()) {}

  void train_step(trainer::TrainStep& step) override {
    TORCH_CHECK(model_->is_training());
    step.optimize(optimizer_, [&](const Batch& batch) { return loss_(model_(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = model_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
    const torch::Tensor highest = output["output"].amax(1);
    step.sums().add("highest", highest.sum(), static_cast<double>(highest.numel()));
    step.add_sample(step.batch().text("name").front(), {{"highest", highest[0].item<double>()}});
  }

  trainer::Scores summarize(trainer::Scores means) const override {
    means["likelihood"] = std::exp(-means["loss"]);
    return means;
  }

  void predict(trainer::Prediction& prediction) override {
    int64_t count = 0;
    if (prediction.for_each_batch(
            [&](const Batch& batch) { count += model_(batch)["output"].size(0); })) {
      std::ofstream(prediction.output(".txt"))
          << prediction.input().filename().string() << " " << count << "\n";
    }
  }

 private:
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
};

class Momentum : public trainer::Optimizer {
 public:
  explicit Momentum(const Context& context) : parameters_(context.parameters()) {
    for (const auto& [name, parameter] : parameters_) {
      velocities_[name] = torch::zeros_like(parameter);
    }
  }

  double rate() const override { return 0.2; }
  void step(double rate_factor) override { update(rate_factor, 1); }

  void save_state(State& state) const override {
    for (const auto& [name, velocity] : velocities_) {
      state.set_tensor(name, velocity);
    }
  }

  void load_state(const State& state) override {
    for (const std::string& name : state.names()) {
      velocities_.at(name).copy_(state.tensor(name));
    }
  }

 protected:
  void update(double rate_factor, double divisor) {
    for (const auto& [name, parameter] : parameters_) {
      velocities_[name].mul_(0.8).add_(parameter.grad() / divisor);
      parameter.sub_(velocities_[name], rate() * rate_factor);
    }
  }

 private:
  trainer::NamedTensors parameters_;
  std::map<std::string, torch::Tensor> velocities_;
};

class FusedMomentum : public Momentum, public trainer::FusesStep {
 public:
  using Momentum::Momentum;

  void fused_step(double rate_factor, const at::Tensor& divisor, const at::Tensor& skip) override {
    if (skip.item<float>() == 0) {
      update(rate_factor, divisor.item<double>());
    }
  }
};

struct LaterOptions {
  trainer::Nested<trainer::Scheduler> then;
  static void describe(Args<LaterOptions>& args) {
    args.field("then", &LaterOptions::then, "What follows the first two steps.");
  }
};

class Later : public trainer::Scheduler {
 public:
  Later(const LaterOptions& options, const Context& context)
      : then_(&context.create(options.then)) {}

  double factor(const trainer::Progress& progress) const override {
    return progress.step() < 2 ? 0.5 : then_->factor(progress.after(2));
  }

 private:
  const trainer::Scheduler* then_;
};

class Falling : public trainer::Scheduler {
 public:
  double factor(const trainer::Progress& progress) const override {
    return 1 - (static_cast<double>(progress.step()) / 50);
  }
};

/// Logs what the context tells it, and remembers something of each type.
class Witness : public trainer::Callback, public trainer::Stateful {
 public:
  explicit Witness(const Context& context) : context_(&context) {
    TORCH_CHECK(context.device().is_cpu() && context.rank() < context.world_size());
    TORCH_CHECK(context.has_validation() && context.weights().size() == 5);
  }

  void subscribe(trainer::Events& events) override {
    events.on(Event::kEpochStart,
              [this] { epochs_ += std::to_string(context_->progress().epoch()); });
    events.on(Event::kStepStart, [this] { ++steps_; });
    events.on(Event::kStepEnd, [this] { log_step(); });
    events.on(Event::kScored, [this] { log_validation(); });
    events.on(Event::kEnd, [this] { context_->info("the end, after epochs " + epochs_); });
  }

  void save_state(State& state) const override {
    state.set_integer("steps", steps_);
    state.set_real("sum", sum_);
    state.set_text("epochs", epochs_);
  }

  void load_state(const State& state) override {
    TORCH_CHECK(state.contains("steps"));
    steps_ = state.integer("steps");
    sum_ = state.real("sum");
    epochs_ = state.text("epochs");
  }

 private:
  void log_step() {
    const trainer::Progress progress = context_->progress();
    sum_ += static_cast<double>(context_->rank()) + 0.5;
    const std::map<std::string, int64_t> counts = {
        {"steps", steps_},
        {"epochs_begun", std::ssize(epochs_)},
        {"total_steps", progress.total_steps()},
        {"total_epochs", progress.total_epochs()},
        {"steps_per_epoch", progress.steps_per_epoch()},
        {"size", context_->train_dataset()->size()},
        {"held_out", context_->validation_dataset()->size()},
        {"seed", context_->seed()}};
    for (const auto& [name, count] : counts) {
      context_->log_scalar("witness/" + name, static_cast<double>(count));
    }
    context_->log_scalar("witness/fraction", progress.fraction());
    context_->log_scalar("witness/sum", sum_);
    if (steps_ == 100) {
      context_->request_stop("a hundred steps are enough");
    }
  }

  void log_validation() {
    TORCH_CHECK(context_->monitored_score() == context_->scores().at("likelihood"));
    TORCH_CHECK(context_->higher_is_better() && !context_->monitor_changed());
    if (context_->validation_was_scheduled() && !context_->run_folder().empty()) {
      context_->log_image("eye", torch::eye(2));
      context_->log_audio("silence", torch::zeros({4}), 8000);
    }
  }

  const Context* context_;
  int64_t steps_ = 0;
  double sum_ = 0;
  std::string epochs_;
};

}  // namespace

void add_training(trainer::Registry& registry) {
  registry.add<Steps>("Steps", "Supervised training.");
  registry.add<Momentum>("Momentum", "Gradient descent with momentum.");
  registry.add<FusedMomentum>("frozen.fast.Momentum", "The same, scaling by itself.");
  registry.add<Later, LaterOptions>("Later", "Half the rate, and then another schedule.");
  registry.add<Falling>("Falling", "Zero after 50 steps.");
  registry.add<Witness>("Witness", "Logs what it is told.");
}

}  // namespace frozen

#include <fstream>

#include "probe.h"

namespace probe {
namespace {

using trainer::LossValue;

/// The batch's input stands in for the noise, so that tests/oracle/twin.py can follow it.
class Gan : public trainer::Trainer {
 public:
  explicit Gan(const Context& context)
      : generator_(context.model("generator")),
        critic_(context.model("critic")),
        generator_optimizer_(context.optimizer("generator")),
        critic_optimizer_(context.optimizer("critic")) {}

  void train_step(trainer::TrainStep& step) override {
    // Neither closure detaches anything: the host keeps each gradient to its own optimizer.
    step.optimize(critic_optimizer_, [&](const Batch& batch) {
      const torch::Tensor real = torch::softplus(-judge(batch["target"])).mean();
      const torch::Tensor fake = torch::softplus(judge(generator_(batch)["output"])).mean();
      return LossValue{.mean = real + fake, .terms = {{"real", real}, {"fake", fake}}};
    });
    step.optimize(generator_optimizer_, [&](const Batch& batch) { return fooling_loss(batch); });
  }

  void eval_step(trainer::EvalStep& step) override { step.add_loss(fooling_loss(step.batch())); }

 private:
  torch::Tensor judge(const torch::Tensor& points) const {
    return critic_({{"input", points}})["output"];
  }

  LossValue fooling_loss(const Batch& batch) const {
    return {.mean = torch::softplus(-judge(generator_(batch)["output"])).mean()};
  }

  trainer::ModelRef generator_;
  trainer::ModelRef critic_;
  trainer::OptimizerRef generator_optimizer_;
  trainer::OptimizerRef critic_optimizer_;
};

/// An optimizer as a stranger would write it: without FusesStep.
class PlainSgd : public trainer::Optimizer {
 public:
  explicit PlainSgd(const Context& context) : parameters_(context.parameters()) {}

  double rate() const override { return 0.1; }
  void save_state(trainer::State& /*state*/) const override {}
  void load_state(const trainer::State& /*state*/) override {}

  void step(double rate_factor) override {
    for (const auto& entry : parameters_) {
      if (entry.second.grad().defined()) {
        entry.second.sub_(entry.second.grad(), rate() * rate_factor);
      }
    }
  }

 private:
  trainer::NamedTensors parameters_;
};

struct TapOptions {
  trainer::Nested<trainer::Loss> loss;
  static void describe(Args<TapOptions>& args) {
    args.field("loss", &TapOptions::loss, "The real loss.").required();
  }
};

/// Writes the tensors that a loss gets in training on rank 0 to tap-<step>.pt.
class Tap : public trainer::Loss {
 public:
  Tap(const TapOptions& options, const Context& context)
      : loss_(&context.create(options.loss)), context_(context) {}

  LossValue compute(const Batch& output, const Batch& batch) override {
    if (torch::GradMode::is_enabled() && context_.rank() == 0) {
      const c10::Dict<std::string, torch::Tensor> all;
      for (const Batch* part : {&output, &batch}) {
        for (const auto& [name, tensor] : part->tensors()) {
          all.insert(name, tensor.detach().cpu().clone());
        }
      }
      const std::vector<char> bytes = torch::pickle_save(all);
      std::ofstream(context_.run_folder() / c10::str("tap-", context_.progress().step(), ".pt"))
          .write(bytes.data(), std::ssize(bytes));
    }
    return loss_->compute(output, batch);
  }

 private:
  trainer::Loss* loss_;
  Context context_;
};

class MeanIndex : public trainer::Metric {
 public:
  void update(const Batch& /*output*/, const Batch& batch, trainer::Sums& sums) override {
    const auto count = static_cast<double>(batch["index"].numel());
    sums.add("", batch["index"].sum(), count);
    sums.add("square", batch["index"].square().sum(), count);
  }

  trainer::Scores summarize(trainer::Scores means) const override {
    return {{"", means[""]}, {"variance", means["square"] - (means[""] * means[""])}};
  }
};

struct Script {
  std::vector<double> scores;
  static void describe(Args<Script>& args) {
    args.field("scores", &Script::scores, "One for each epoch.").required();
  }
};

struct ScriptedOptions {
  Script script;
  static void describe(Args<ScriptedOptions>& args) {
    args.section("script", &ScriptedOptions::script, "The scores to give.");
  }
};

class Scripted : public trainer::Metric {
 public:
  Scripted(const ScriptedOptions& options, const Context& context)
      : scores_(options.script.scores), context_(context) {}

  void update(const Batch& /*output*/, const Batch& /*batch*/, trainer::Sums& sums) override {
    sums.add("", scores_.at(static_cast<std::size_t>(context_.progress().epoch() - 1)), 1);
  }

 private:
  std::vector<double> scores_;
  Context context_;
};

}  // namespace

void add_training(trainer::Registry& registry) {
  registry.add<Gan>("Gan", "Two models, and an optimizer for each.");
  registry.add<PlainSgd>("PlainSgd", "SGD at 0.1.");
  registry.add<Tap, TapOptions>("Tap", "Records what another loss is given.");
  registry.add<MeanIndex>("MeanIndex", "The mean and variance of the samples' indices.");
  registry.add<Scripted, ScriptedOptions>("Scripted", "Scores from a list.");
}

}  // namespace probe

// Habits that are harmless on a CPU, and matter on a GPU or in a CUDA graph.

#include "probe.h"

namespace probe {
namespace {

struct HabitOptions {
  std::string habit = "none";
  static void describe(Args<HabitOptions>& args) {
    args.field("habit", &HabitOptions::habit, "What the loss does beside cross-entropy.")
        .choices({"none", "weight_on_host", "mixes_devices", "reads_a_value", "host_noise",
                  "asks_progress", "keeps_a_tensor", "changes_batch", "new_tensor", "anneals",
                  "anneals_gradient", "changes_by_epoch", "changes_at_step_20"});
  }
};

class Habit : public trainer::Loss, public trainer::Subscribes {
 public:
  Habit(HabitOptions options, const Context& context)
      : habit_(std::move(options.habit)), context_(context) {}

  void subscribe(trainer::Events& events) override {
    events.on(Event::kEpochStart, [this] { factor_ *= habit_ == "changes_by_epoch" ? 0.5 : 1; });
    events.on(Event::kStepStart, [this] {
      const int64_t step = context_.progress().step();
      factor_ *= habit_ == "anneals" || (habit_ == "changes_at_step_20" && step == 20) ? 0.9 : 1;
      gradient_factor_ *= 0.9;
      if (habit_ == "new_tensor") {
        tensor_ = torch::full({}, step % 3, torch::device(context_.device()));
      }
    });
  }

  trainer::LossValue compute(const Batch& output, const Batch& batch) override {
    const torch::Tensor mean = at::cross_entropy_loss(output["output"], batch["target"]) * factor_;
    trainer::LossValue loss{.mean = mean, .terms = {{"half", mean / 2}}};
    if (habit_ == "weight_on_host") {
      loss.weight = torch::scalar_tensor(batch["target"].size(0));
    } else if (habit_ == "mixes_devices") {
      loss.mean = (mean * torch::ones({2})).mean();
    } else if (habit_ == "reads_a_value") {
      TORCH_CHECK(mean.item<double>() >= 0);
    } else if (habit_ == "host_noise") {
      loss.mean = mean * torch::rand({});
    } else if (habit_ == "asks_progress" && context_.progress().step() % 16 == 15) {
      loss.mean = mean * 2;
    } else if (habit_ == "keeps_a_tensor") {
      tensor_ = mean.detach();
    } else if (habit_ == "changes_batch") {
      batch["index"].zero_();
    } else if (habit_ == "anneals_gradient") {
      mean.register_hook(
          [factor = gradient_factor_](const torch::Tensor& gradient) { return gradient * factor; });
    } else if (habit_ == "new_tensor") {
      loss.mean = mean * tensor_;
    }
    return loss;
  }

 private:
  std::string habit_;
  Context context_;
  double factor_ = 1;
  double gradient_factor_ = 1;
  torch::Tensor tensor_;
};

class MixedTypes : public trainer::Model {
 public:
  MixedTypes()
      : weight_(register_parameter("weight", torch::zeros({4, 3}))),
        bias_(register_parameter("bias", torch::zeros({3}, torch::kDouble))) {}

  Batch forward(const Batch& batch) override {
    return {{"output", batch["input"].mm(weight_) + bias_}};
  }

 private:
  torch::Tensor weight_;
  torch::Tensor bias_;
};

}  // namespace

void add_habits(trainer::Registry& registry) {
  registry.add<Habit, HabitOptions>("Habit", "Cross-entropy, with a habit on request.");
  registry.add<MixedTypes>("MixedTypes", "One parameter in fp32, and one in fp64.");
}

}  // namespace probe

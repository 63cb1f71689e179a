#include <torch/torch.h>

#include "components.h"

namespace standard {
namespace {

using trainer::Event;

struct EmaOptions {
  double decay = 0.999;
  bool validate = true;

  static void describe(trainer::Args<EmaOptions>& args) {
    args.field("decay", &EmaOptions::decay,
               "The share of the old average that is kept at each step.")
        .min(0)
        .below(1);
    args.field("validate", &EmaOptions::validate,
               "Validate with the averaged weights instead of the latest ones.");
  }
};

/// Averages the parameters as PyTorch's AveragedModel does: from the first step's result on, and
/// with the live model's buffers.
class Ema : public trainer::Callback, public trainer::Stateful, public trainer::SwapsWeights {
 public:
  Ema(const EmaOptions& options, const trainer::Context& context)
      : options_(options), context_(context), weights_(context.weights()) {
    for (const auto& [name, parameter] : context.parameters()) {
      names_.push_back(name);
      parameters_.push_back(parameter);
    }
  }

  void subscribe(trainer::Events& events) override {
    events.on(Event::kStepEnd, [this] { update(); });
    if (options_.validate) {
      events.on(Event::kValidationStart, [this] { swap(); });
      events.on(Event::kValidationEnd, [this] { swap(); });
      events.on(Event::kEnd, [this] {
        if (!averages_.empty() && context_.has_validation()) {
          context_.info(
              "the scores are those of the average, which -P and --export take from "
              "checkpoints/best; model.safetensors has the weights that were being trained");
        }
      });
    }
  }

  bool swaps_weights() const override { return options_.validate; }

  /// A tied parameter is saved under each of its names, so that the file can serve as weights.
  void save_state(trainer::State& state) const override {
    for (const auto& [name, weight] : weights_) {
      for (std::size_t index = 0; index < averages_.size(); ++index) {
        if (parameters_[index].is_same(weight)) {
          state.set_tensor(name, averages_[index]);
        }
      }
    }
  }

  void load_state(const trainer::State& state) override {
    start();
    for (std::size_t index = 0; index < averages_.size(); ++index) {
      if (state.contains(names_[index])) {
        averages_[index].copy_(state.tensor(names_[index]));
      }
    }
  }

 private:
  void start() {
    for (const torch::Tensor& parameter : parameters_) {
      averages_.push_back(parameter.detach().clone());
    }
  }

  void update() {
    const torch::NoGradGuard no_grad;
    if (averages_.empty()) {
      start();
    } else {
      torch::_foreach_lerp_(averages_, parameters_, 1 - options_.decay);
    }
  }

  void swap() {
    const torch::NoGradGuard no_grad;
    for (std::size_t index = 0; index < averages_.size(); ++index) {
      const torch::Tensor live = parameters_[index].clone();
      parameters_[index].copy_(averages_[index]);
      averages_[index] = live;
    }
  }

  EmaOptions options_;
  trainer::Context context_;
  trainer::NamedTensors weights_;
  std::vector<std::string> names_;
  std::vector<torch::Tensor> parameters_;
  std::vector<torch::Tensor> averages_;
};

}  // namespace

void add_ema(trainer::Registry& registry) {
  registry.add<Ema, EmaOptions>("EMA", "Keeps an exponential moving average of the weights.");
}

}  // namespace standard

#include "components.h"
#include "grouped_optimizer.h"

namespace standard {
namespace {

constexpr const char* kMean = "exp_avg";
constexpr const char* kSquare = "exp_avg_sq";

struct AdamOptions : RateOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("beta1", &AdamOptions::beta1, "Decay of the gradient's mean.").min(0).below(1);
    args.field("beta2", &AdamOptions::beta2, "Decay of its square's mean.").min(0).below(1);
    args.field("eps", &AdamOptions::eps, "Keeps the division finite.").above(0);
    RateOptions::describe(args);
  }
};

struct AdamWOptions : AdamOptions {
  AdamWOptions() { weight_decay = 0.01; }
};

template <bool kDecoupled>
class Adam : public GroupedOptimizer {
 public:
  Adam(const AdamOptions& options, const trainer::Context& context)
      : GroupedOptimizer(options, context, {kMean, kSquare, kStep}), options_(options) {}

 private:
  void update(Work& work) override {
    const std::vector<at::Tensor>& steps = work.state[kStep];
    count_step(steps, work.skip);
    const auto run = [&](const auto&... arguments) {
      kDecoupled ? at::_fused_adamw_(arguments...) : at::_fused_adam_(arguments...);
    };
    run(work.parameters, work.gradients, work.state[kMean], work.state[kSquare], at::TensorList(),
        steps, work.lr, options_.beta1, options_.beta2, work.weight_decay, options_.eps,
        /*amsgrad*/ false,
        /*maximize*/ false, work.divisor, work.skip);
  }

  static void count_step(const std::vector<at::Tensor>& steps, const MaybeTensor& skip) {
    if (!steps.front().is_cpu()) {
      at::_foreach_add_(steps, skip ? 1 - *skip : at::ones({}), /*alpha=*/1);
      return;
    }
    // On a CPU, that would be an operation for each parameter.
    for (const at::Tensor& step : steps) {
      *step.data_ptr<float>() += skip ? 1 - *skip->const_data_ptr<float>() : 1;
    }
  }

  AdamOptions options_;
};

}  // namespace

void add_adam(trainer::Registry& registry) {
  registry.add<Adam<false>, AdamOptions>("Adam", "Adam, with weight decay added to the gradient.");
  registry.add<Adam<true>, AdamWOptions>("AdamW",
                                         "Adam, with weight decay apart from the gradient.");
}

}  // namespace standard

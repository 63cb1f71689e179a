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
    args.field("beta1", &AdamOptions::beta1, "The decay rate of the gradient's running mean.")
        .min(0)
        .below(1);
    args.field("beta2", &AdamOptions::beta2,
               "The decay rate of the squared gradient's running mean.")
        .min(0)
        .below(1);
    args.field("eps", &AdamOptions::eps, "Epsilon added to the denominator of the update.")
        .above(0);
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
      : GroupedOptimizer(options, context, Kinds{kMean, kSquare, kStep}), options_(options) {}

 private:
  void update(Work& work) override {
    const std::vector<at::Tensor>& steps = work.state[kStep];
    at::_foreach_add_(steps, work.skip ? 1 - *work.skip : at::ones({}), /*alpha=*/1);
    const auto run = [&](const auto&... arguments) {
      kDecoupled ? at::_fused_adamw_(arguments...) : at::_fused_adam_(arguments...);
    };
    run(work.parameters, work.gradients, work.state[kMean], work.state[kSquare], at::TensorList(),
        steps, work.lr, options_.beta1, options_.beta2, work.weight_decay, options_.eps,
        /*amsgrad*/ false,
        /*maximize*/ false, work.divisor, work.skip);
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

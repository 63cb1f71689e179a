#include "components.h"
#include "grouped_optimizer.h"

namespace standard {
namespace {

constexpr const char* kMomentum = "momentum_buffer";

struct SgdOptions : RateOptions {
  double momentum = 0;
  bool nesterov = false;

  static void describe(trainer::Args<SgdOptions>& args) {
    args.field("momentum", &SgdOptions::momentum,
               "The share of the last update that is added to the next one.")
        .min(0)
        .below(1);
    args.field("nesterov", &SgdOptions::nesterov, "Use Nesterov momentum.");
    RateOptions::describe(args);
  }
};

class Sgd : public GroupedOptimizer {
 public:
  Sgd(const SgdOptions& options, const trainer::Context& context)
      : GroupedOptimizer(options, context,
                         std::vector<std::string>(options.momentum > 0 ? 1 : 0, kMomentum)),
        momentum_(options.momentum),
        nesterov_(options.nesterov) {
    TORCH_CHECK(!nesterov_ || momentum_ > 0, "nesterov needs a momentum above 0");
  }

 private:
  void update(Work& work) override {
    // Without dampening, a buffer that starts at zero makes the first step no special case.
    at::_fused_sgd_(work.parameters, work.gradients, work.state[kMomentum], work.weight_decay,
                    momentum_, work.lr, /*dampening=*/0, nesterov_, /*maximize=*/false,
                    /*is_first_step=*/false, work.divisor, work.skip);
  }

  double momentum_;
  bool nesterov_;
};

}  // namespace

void add_sgd(trainer::Registry& registry) {
  registry.add<Sgd, SgdOptions>("SGD", "Stochastic gradient descent, with momentum if wanted.");
}

}  // namespace standard

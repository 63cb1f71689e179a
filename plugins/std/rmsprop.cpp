#include "components.h"
#include "grouped_optimizer.h"

namespace standard {
namespace {

struct RmsPropOptions : RateOptions {
  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
  bool centered = false;

  RmsPropOptions() { lr = 0.01; }

  static void describe(trainer::Args<RmsPropOptions>& args) {
    using O = RmsPropOptions;
    args.field("alpha", &O::alpha, "The decay rate of the squared gradient's running mean.")
        .min(0)
        .below(1);
    args.field("eps", &O::eps, "Epsilon added to the denominator of the update.").above(0);
    args.field("momentum", &O::momentum,
               "The share of the last update that is added to the next one.")
        .min(0)
        .below(1);
    args.field("centered", &O::centered,
               "Divide by the gradient's running deviation, and not by its root mean square.");
    RateOptions::describe(args);
  }
};

class RmsProp : public GroupedOptimizer {
 public:
  RmsProp(const RmsPropOptions& options, const trainer::Context& context)
      : GroupedOptimizer(options, context, kinds_for(options)), options_(options) {}

 private:
  static constexpr const char* kSquares = "square_avg";
  static constexpr const char* kMeans = "grad_avg";
  static constexpr const char* kVelocity = "momentum_buffer";

  static Kinds kinds_for(const RmsPropOptions& options) {
    Kinds kinds = {kSquares};
    kinds.insert(kinds.end(), options.centered ? 1 : 0, kMeans);
    kinds.insert(kinds.end(), options.momentum > 0 ? 1 : 0, kVelocity);
    return kinds;
  }

  void update(Work& work) override {
    run_unfused(work, [this](Work& plain) { update_plainly(plain); });
  }

  void update_plainly(Work& work) const {
    const std::vector<at::Tensor> gradients =
        work.weight_decay == 0
            ? work.gradients
            : at::_foreach_add(work.gradients, work.parameters, work.weight_decay);
    const std::vector<at::Tensor>& squares = work.state[kSquares];
    at::_foreach_mul_(squares, options_.alpha);
    at::_foreach_addcmul_(squares, gradients, gradients, 1 - options_.alpha);
    std::vector<at::Tensor> variances = squares;
    if (options_.centered) {
      at::_foreach_lerp_(work.state[kMeans], gradients, 1 - options_.alpha);
      variances = at::_foreach_addcmul(squares, work.state[kMeans], work.state[kMeans], -1);
    }
    const std::vector<at::Tensor> scales = at::_foreach_sqrt(variances);
    at::_foreach_add_(scales, options_.eps);
    if (options_.momentum > 0) {
      at::_foreach_mul_(work.state[kVelocity], options_.momentum);
      at::_foreach_addcdiv_(work.state[kVelocity], gradients, scales);
      at::_foreach_add_(work.parameters, work.state[kVelocity], -work.lr);
    } else {
      at::_foreach_addcdiv_(work.parameters, gradients, scales, -work.lr);
    }
  }

  RmsPropOptions options_;
};

}  // namespace

void add_rmsprop(trainer::Registry& registry) {
  registry.add<RmsProp, RmsPropOptions>("RMSprop",
                                        "Divides each gradient by its running root mean square.");
}

}  // namespace standard

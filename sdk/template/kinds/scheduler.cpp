#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  double power = 1;

  static void describe(trainer::Args<Options>& args) {
    args.field("power", &Options::power, "The exponent. Above 1, the learning rate falls sooner.")
        .above(0);
  }
};

class Polynomial : public trainer::Scheduler {
 public:
  explicit Polynomial(const Options& options) : power_(options.power) {}

  double factor(const trainer::Progress& progress) const override {
    return std::pow(1 - progress.fraction(), power_);
  }

 private:
  double power_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Polynomial, Options>("Polynomial", "Lowers the rate to zero by the run's end.");
}

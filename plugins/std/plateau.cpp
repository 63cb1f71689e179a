#include "components.h"
#include "patience.h"

namespace standard {
namespace {

struct PlateauOptions {
  double factor = 0.1;
  int64_t patience = 10;
  double threshold = 1e-4;
  int64_t cooldown = 0;
  double min_factor = 0;

  static void describe(trainer::Args<PlateauOptions>& args) {
    using O = PlateauOptions;
    args.field("factor", &O::factor, "The learning rate is multiplied by this at each plateau.")
        .above(0)
        .below(1);
    args.field(
            "patience", &O::patience,
            "The number of validations without improvement that pass before the rate is lowered.")
        .min(0);
    args.field("threshold", &O::threshold,
               "The smallest relative change of the monitored score that counts as an improvement.")
        .min(0);
    args.field("cooldown", &O::cooldown,
               "The number of validations that are ignored after the rate was lowered.")
        .min(0);
    args.field("min_factor", &O::min_factor,
               "The lowest learning rate, as a share of the optimizer's.")
        .min(0)
        .max(1);
  }
};

class Plateau : public trainer::Scheduler, public trainer::Subscribes, public trainer::Stateful {
 public:
  Plateau(const PlateauOptions& options, const trainer::Context& context)
      : options_(options), patience_(context) {}

  double factor(const trainer::Progress& /*progress*/) const override { return factor_; }

  void subscribe(trainer::Events& events) override {
    patience_.subscribe(events, [this] {
      const int64_t waited = patience_.observe(0, options_.threshold);
      if (cooldown_ > 0) {
        --cooldown_;
        patience_.forgive();
      } else if (waited > options_.patience) {
        factor_ = std::max(factor_ * options_.factor, options_.min_factor);
        cooldown_ = options_.cooldown;
        patience_.forgive();
      }
    });
  }

  void save_state(trainer::State& state) const override {
    patience_.save_state(state);
    state.set_real("factor", factor_);
    state.set_integer("cooldown", cooldown_);
  }

  void load_state(const trainer::State& state) override {
    patience_.load_state(state);
    factor_ = state.real("factor");
    cooldown_ = state.integer("cooldown");
  }

 private:
  PlateauOptions options_;
  Patience patience_;
  double factor_ = 1;
  int64_t cooldown_ = 0;
};

}  // namespace

void add_plateau(trainer::Registry& registry) {
  registry.add<Plateau, PlateauOptions>("Plateau",
                                        "Cuts the rate when the monitored score stalls.");
}

}  // namespace standard

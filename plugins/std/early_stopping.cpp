#include "components.h"
#include "patience.h"

namespace standard {
namespace {

struct EarlyStoppingOptions {
  int64_t patience = 3;
  double min_delta = 0;

  static void describe(trainer::Args<EarlyStoppingOptions>& args) {
    using O = EarlyStoppingOptions;
    args.field("patience", &O::patience, "Stop after this many validations without improvement.")
        .min(1);
    args.field("min_delta", &O::min_delta,
               "The smallest change of the monitored score that counts as an improvement.")
        .min(0);
  }
};

class EarlyStopping : public trainer::Callback, public trainer::Stateful {
 public:
  EarlyStopping(const EarlyStoppingOptions& options, const trainer::Context& context)
      : options_(options), context_(context), patience_(context) {}

  void subscribe(trainer::Events& events) override {
    patience_.subscribe(events, [this] {
      if (const int64_t waited = patience_.observe(options_.min_delta, 0);
          waited >= options_.patience) {
        context_.request_stop(c10::str("no improvement in ", waited, " validations"));
      }
    });
  }

  void save_state(trainer::State& state) const override { patience_.save_state(state); }
  void load_state(const trainer::State& state) override { patience_.load_state(state); }

 private:
  EarlyStoppingOptions options_;
  trainer::Context context_;
  Patience patience_;
};

}  // namespace

void add_early_stopping(trainer::Registry& registry) {
  registry.add<EarlyStopping, EarlyStoppingOptions>(
      "EarlyStopping", "Ends the run when the monitored score stalls.");
}

}  // namespace standard

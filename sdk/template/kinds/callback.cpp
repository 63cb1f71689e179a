#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  double goal = 0.9;

  static void describe(trainer::Args<Options>& args) {
    args.field("goal", &Options::goal, "The monitored score at which the run ends.");
  }
};

class StopAtGoal : public trainer::Callback {
 public:
  StopAtGoal(const Options& options, const trainer::Context& context)
      : goal_(options.goal), context_(context) {}

  void subscribe(trainer::Events& events) override {
    events.on(trainer::Event::kScored, [this] {
      const std::optional<double> score = context_.monitored_score();
      if (score && (context_.higher_is_better() ? *score >= goal_ : *score <= goal_)) {
        context_.request_stop("the goal is reached");
      }
    });
  }

 private:
  double goal_;
  trainer::Context context_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<StopAtGoal, Options>("StopAtGoal", "Ends the run once its score is good enough.");
}

// The schedules that are pure functions of a run's progress.

#include <cmath>
#include <numbers>

#include "components.h"

namespace standard {
namespace {

using trainer::Progress;

struct Timed {
  std::string unit = "step";

  int64_t now(const Progress& progress) const {
    return unit == "step" ? progress.step() : progress.epoch();
  }

  template <class Options>
  static void describe(trainer::Args<Options>& args) {
    args.field("unit", &Timed::unit,
               "Whether the schedule's lengths are counted in steps or in epochs.")
        .choices({"step", "epoch"});
  }
};

double part_of(int64_t time, int64_t length) {
  return time >= length ? 1 : static_cast<double>(time) / static_cast<double>(length);
}

double cosine(double part, double lowest) {
  return lowest + ((1 - lowest) * (1 + std::cos(std::numbers::pi * part)) / 2);
}

struct StepDecayOptions : Timed {
  int64_t step_size = 0;
  double gamma = 0.1;

  StepDecayOptions() { unit = "epoch"; }

  static void describe(trainer::Args<StepDecayOptions>& args) {
    args.field("step_size", &StepDecayOptions::step_size,
               "The number of steps or epochs between two decays of the learning rate.")
        .required()
        .min(1);
    args.field("gamma", &StepDecayOptions::gamma,
               "The learning rate is multiplied by this at each decay.")
        .above(0);
    Timed::describe(args);
  }
};

class StepDecay : public trainer::Scheduler {
 public:
  explicit StepDecay(StepDecayOptions options) : options_(std::move(options)) {}

  double factor(const Progress& progress) const override {
    const int64_t decays = options_.now(progress) / options_.step_size;
    return std::pow(options_.gamma, decays);
  }

 private:
  StepDecayOptions options_;
};

struct CosineOptions : Timed {
  std::optional<int64_t> length;
  double min_factor = 0;

  static void describe(trainer::Args<CosineOptions>& args) {
    args.field("length", &CosineOptions::length,
               "The number of steps or epochs until the lowest learning rate, or false for the "
               "whole run.")
        .min(1);
    args.field("min_factor", &CosineOptions::min_factor,
               "The lowest learning rate, as a share of the optimizer's.")
        .min(0)
        .max(1);
    Timed::describe(args);
  }
};

class Cosine : public trainer::Scheduler {
 public:
  explicit Cosine(CosineOptions options) : options_(std::move(options)) {}

  double factor(const Progress& progress) const override {
    const double part =
        options_.unit == "step" && !options_.length
            ? progress.fraction()
            : part_of(options_.now(progress), options_.length.value_or(progress.total_epochs()));
    return cosine(part, options_.min_factor);
  }

 private:
  CosineOptions options_;
};

struct WarmRestartsOptions : Timed {
  int64_t period = 0;
  int64_t multiplier = 1;
  double min_factor = 0;

  static void describe(trainer::Args<WarmRestartsOptions>& args) {
    using O = WarmRestartsOptions;
    args.field("period", &O::period, "The number of steps or epochs in the first cycle.")
        .required()
        .min(1);
    args.field("multiplier", &O::multiplier,
               "Each cycle is this many times as long as the one before it.")
        .min(1)
        .max(1000);
    args.field("min_factor", &O::min_factor,
               "The lowest learning rate, as a share of the optimizer's.")
        .min(0)
        .max(1);
    Timed::describe(args);
  }
};

class WarmRestarts : public trainer::Scheduler {
 public:
  explicit WarmRestarts(WarmRestartsOptions options) : options_(std::move(options)) {}

  double factor(const Progress& progress) const override {
    int64_t time = options_.now(progress);
    int64_t period = options_.period;
    for (; options_.multiplier > 1 && time >= period; period *= options_.multiplier) {
      time -= period;
    }
    return cosine(part_of(time % period, period), options_.min_factor);
  }

 private:
  WarmRestartsOptions options_;
};

struct WarmupOptions {
  int64_t steps = 0;
  double start_factor = 0.01;
  std::optional<trainer::Nested<trainer::Scheduler>> then;

  static void describe(trainer::Args<WarmupOptions>& args) {
    using O = WarmupOptions;
    args.field("steps", &O::steps,
               "The number of steps until the learning rate reaches the optimizer's.")
        .required()
        .min(0);
    args.field("start_factor", &O::start_factor,
               "The first step's learning rate, as a share of the optimizer's.")
        .min(0)
        .max(1);
    args.field("then", &O::then,
               "The schedule that follows the warm-up. It counts from the warm-up's end.");
  }
};

class Warmup : public trainer::Scheduler {
 public:
  Warmup(const WarmupOptions& options, const trainer::Context& context)
      : options_(options), then_(options.then ? &context.create(*options.then) : nullptr) {}

  double factor(const Progress& progress) const override {
    if (progress.step() < options_.steps) {
      return std::lerp(options_.start_factor, 1.0, part_of(progress.step(), options_.steps));
    }
    return then_ == nullptr ? 1 : then_->factor(progress.after(options_.steps));
  }

 private:
  WarmupOptions options_;
  const trainer::Scheduler* then_;
};

struct OneCycleOptions {
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;

  static void describe(trainer::Args<OneCycleOptions>& args) {
    using O = OneCycleOptions;
    args.field("pct_start", &O::pct_start,
               "The share of the run in which the learning rate rises to the optimizer's.")
        .min(0)
        .max(1);
    args.field("div_factor", &O::div_factor,
               "The first learning rate is the optimizer's divided by this.")
        .above(0);
    args.field("final_div_factor", &O::final_div_factor,
               "The last learning rate is the first one divided by this.")
        .above(0);
  }
};

class OneCycle : public trainer::Scheduler {
 public:
  explicit OneCycle(const OneCycleOptions& options) : options_(options) {}

  double factor(const Progress& progress) const override {
    const auto total = static_cast<double>(progress.total_steps());
    const double now = progress.fraction() * total;
    const double peak = (options_.pct_start * total) - 1;
    const double first = 1 / options_.div_factor;
    if (now <= peak || peak >= total - 1) {
      return peak <= 0 ? 1 : cosine(1 - std::min(now / peak, 1.0), first);
    }
    return cosine(std::min((now - peak) / (total - 1 - peak), 1.0),
                  first / options_.final_div_factor);
  }

 private:
  OneCycleOptions options_;
};

struct StableDecayOptions {
  int64_t warmup_steps = 0;
  std::optional<int64_t> decay_steps;
  std::string decay = "cosine";
  double min_factor = 0;

  static void describe(trainer::Args<StableDecayOptions>& args) {
    using O = StableDecayOptions;
    args.field("warmup_steps", &O::warmup_steps,
               "The number of steps in which the learning rate rises to the optimizer's.")
        .min(0);
    args.field("decay_steps", &O::decay_steps,
               "The number of steps at the run's end in which the learning rate falls. By default "
               "it is a tenth of the run.")
        .min(1);
    args.field("decay", &O::decay, "The shape of the fall.")
        .choices({"cosine", "linear", "1-sqrt"});
    args.field("min_factor", &O::min_factor,
               "The first and the last learning rate, as a share of the optimizer's.")
        .min(0)
        .max(1);
  }
};

class WarmupStableDecay : public trainer::Scheduler {
 public:
  explicit WarmupStableDecay(StableDecayOptions options) : options_(std::move(options)) {}

  double factor(const Progress& progress) const override {
    const int64_t length = options_.decay_steps.value_or((progress.total_steps() + 9) / 10);
    const double part =
        part_of(std::max<int64_t>(progress.step() - (progress.total_steps() - length), 0), length);
    const double root = options_.decay == "linear" ? part : std::sqrt(part);
    const double fall = options_.decay == "cosine" ? cosine(part, 0) : 1 - root;
    return std::lerp(options_.min_factor, 1.0,
                     std::min(part_of(progress.step(), options_.warmup_steps), fall));
  }

 private:
  StableDecayOptions options_;
};

}  // namespace

void add_schedules(trainer::Registry& registry) {
  registry.add<StepDecay, StepDecayOptions>("StepDecay", "Multiplies the rate at fixed intervals.");
  registry.add<Cosine, CosineOptions>("Cosine", "Lowers the rate along half a cosine.");
  registry.add<WarmRestarts, WarmRestartsOptions>("WarmRestarts",
                                                  "Cosine cycles, each from the full rate.");
  registry.add<Warmup, WarmupOptions>("Warmup",
                                      "Raises the rate linearly, then follows another schedule.");
  registry.add<OneCycle, OneCycleOptions>("OneCycle",
                                          "Raises the rate along a cosine, and then lowers it.");
  registry.add<WarmupStableDecay, StableDecayOptions>(
      "WarmupStableDecay", "Raises the rate, holds it, and lowers it at the run's end.");
}

}  // namespace standard

#include "tools/trainer/rank/lr_finder.h"

#include "tools/trainer/rank/lr_suggestion.h"
#include "tools/trainer/report/page.h"

namespace trainer::cli {
namespace {

double tried_rate(std::int64_t step) {
  constexpr double kLowest = 1e-7;
  constexpr double kHighest = 10;
  return kLowest * std::pow(kHighest / kLowest, static_cast<double>(step) / (kLrFinderSteps - 1));
}

class GrowingRate : public Scheduler {
 public:
  explicit GrowingRate(double configured) : configured_(configured) {}
  double factor(const Progress& progress) const override {
    return tried_rate(progress.step()) / configured_;
  }

 private:
  double configured_;
};

/// A step's loss is that of all ranks, so they all end at the same step.
LrCurve try_rates(Session& session) {
  Updater& updater = session.components().updaters.front();
  GrowingRate scheduler(updater.optimizer().rate());
  updater.set_scheduler({.component = &scheduler, .label = session.rank().label("--find-lr")});
  LrCurve curve;
  session.start();
  for (std::int64_t step = 0; step < kLrFinderSteps; ++step) {
    session.step();
    session.wait_for_step();
    if (session.state().skipped_steps > 0) {
      break;
    }
    curve.rates.push_back(tried_rate(step));
    curve.losses.push_back(session.latest_loss());
    if (curve.has_diverged()) {
      break;
    }
  }
  session.finish();
  updater.set_scheduler({});
  return curve;
}

}  // namespace

void find_lr(Session& session, const fs::path& page) {
  const RankContext& rank = session.rank();
  const auto& updaters = session.components().updaters;
  if (updaters.size() != 1) {
    throw SharedError(
        "--find-lr needs a config with one optimizer, since one loss says nothing about the rates "
        "of several; try them with --sweep");
  }
  const double configured = updaters.front().optimizer().rate();
  if (!(configured > 0)) {
    throw SharedError(
        "--find-lr scales the optimizer's own learning rate, so that must be above 0");
  }
  const LrCurve curve = try_rates(session);
  if (curve.losses.empty()) {
    throw SharedError("the first step's loss is not finite, so the learning rate is not the cause");
  }
  const std::optional<double> suggestion = curve.suggestion();
  const std::string advice =
      suggestion
          ? fmt::format(
                "suggested learning rate: {0:.2g} (the config has {1:g}); to use it, add "
                "--set {2}.lr={0:.2g}",
                *suggestion, configured, rank.settings().optimizers.front().second.config->location)
          : "no learning rate is suggested, since the loss fell by no more than its noise; a "
            "larger "
            "batch has less of that";
  rank.log.info(curve.as_text());
  rank.log.info(advice);
  if (!page.empty() && rank.group.is_main()) {
    write_page("find_lr",
               {{"rates", curve.rates},
                {"losses", curve.losses},
                {"smoothed", curve.smoothed()},
                {"suggestion", suggestion ? Json(*suggestion) : Json()},
                {"advice", advice}},
               page);
    rank.log.info("wrote " + page.string());
  }
}

}  // namespace trainer::cli

#include "core/engine/loop.h"

#include "core/base/status.h"
#include "core/engine/reporter.h"
#include "core/engine/saver.h"

namespace trainer::core {
namespace {

using Clock = std::chrono::steady_clock;

bool every(const std::optional<std::int64_t>& interval, std::int64_t count) {
  return interval && count % *interval == 0;
}

/// Every decision here is made from values that all ranks share, so all take the same path.
class Loop {
 public:
  Loop(Run& run, Assembly& assembly)
      : run_(&run),
        assembly_(&assembly),
        position_(&run.position),
        settings_(&run.settings().trainer),
        stepper_(run, assembly),
        saver_(run, assembly),
        reporter_(run, assembly, stepper_) {}

  int run() {
    reporter_.write_summary("running");
    assembly_->fire(Event::kStart);
    // A signal may have come between the checkpoint's step and its validation.
    if (position_->step > 0 && validation_due()) {
      conclude_step();
    }
    while (!finished() && signal_ == 0) {
      train_epoch();
    }
    saver_.wait();
    assembly_->fire(Event::kEnd);
    return report_end();
  }

 private:
  bool finished() const {
    return position_->step >= run_->total_steps || !position_->stop_reason.empty();
  }
  bool epoch_ended() const { return position_->offset == 0; }

  bool scheduled(const std::optional<std::int64_t>& steps,
                 const std::optional<std::int64_t>& epochs) const {
    return every(steps, position_->step) || (epoch_ended() && every(epochs, position_->epoch));
  }

  bool save_scheduled() const {
    return scheduled(settings_->train.save_checkpoint_steps,
                     settings_->train.save_checkpoint_interval);
  }

  bool validation_scheduled() const {
    return scheduled(settings_->validation.validation_steps,
                     settings_->validation.validation_interval);
  }

  bool validation_due() const {
    return assembly_->validation && !position_->validated && (finished() || validation_scheduled());
  }

  void train_epoch() {
    if (position_->offset == 0) {
      run_->reseed(Stream::kEpochStart);
      assembly_->fire(Event::kEpochStart);
    }
    Loader loader(assembly_->training.value(), position_->epoch, position_->offset);
    while (loader.remaining() > 0 && !finished() && signal_ == 0) {
      train_step(loader);
      if (epoch_ended()) {
        assembly_->fire(Event::kEpochEnd);
        assembly_->warn_of_unfrozen();
      }
      // A checkpoint must not miss a request that was still on its way.
      if (stepper_.take_attention() || epoch_ended() || save_scheduled()) {
        hear_requests();
      }
      conclude_step();
    }
  }

  void train_step(Loader& loader) {
    const auto start = Clock::now();
    std::vector<MicroBatch> parts;
    while (loader.remaining() > 0 && std::ssize(parts) < settings_->train.accumulation_steps) {
      parts.push_back(loader.next());
    }
    const auto loaded = Clock::now();
    const std::int64_t samples_before = position_->samples;
    stepper_.step(std::move(parts));
    reporter_.count_step(position_->samples - samples_before, Clock::now() - start, loaded - start);
    saver_.poll();
  }

  /// Logs, validates and saves, where each is due.
  void conclude_step() {
    if (finished() || scheduled(settings_->train.log_interval, 1) || validation_due()) {
      stepper_.settle();
      reporter_.log_training();
    }
    if (validation_due() && signal_ == 0) {
      // A fault in validation shows at its first run, and must not cost the training before it.
      if (!std::exchange(has_validated_, true) || finished()) {
        save();
        saver_.wait();
        run_->group.barrier();
      }
      validate();
      hear_requests();
    }
    const bool is_best = run_->best && run_->best->step == position_->step;
    if (std::exchange(save_requested_, false) || signal_ != 0 || is_best || finished() ||
        save_scheduled()) {
      save();
    }
  }

  /// Any rank's signal or request becomes everyone's.
  void hear_requests() {
    const Json own = {own_status().stop_signal.load(), own_status().save_signal.exchange(false),
                      std::exchange(run_->stop_request, {})};
    for (const Json& request : run_->group.exchange(own)) {
      signal_ = std::max(signal_, request[0].get<int>());
      save_requested_ = save_requested_ || request[1].get<bool>();
      if (position_->stop_reason.empty()) {
        position_->stop_reason = request[2].get<std::string>();
      }
    }
  }

  void save() {
    stepper_.settle();
    saver_.save();
  }

  void validate() {
    const std::optional<Evaluation> evaluation = evaluate(*run_, *assembly_);
    if (!evaluation) {
      return;
    }
    run_->scores = evaluation->scores;
    run_->validation_was_scheduled = validation_scheduled();
    const std::string monitor = run_->monitor();
    if (run_->scores.contains(monitor)) {
      update_best(monitor, run_->scores.at(monitor));
    } else if (run_->needs_monitor()) {
      throw SharedError(run_->missing_monitor() + "\ncorrect the key, and resume with -R");
    }
    position_->validated = true;
    reporter_.log_validation(*evaluation);
    assembly_->fire(Event::kScored);
    reporter_.write_summary("running");
  }

  void update_best(const std::string& monitor, double score) {
    const bool higher = run_->higher_is_better();
    if (!std::isfinite(score)) {
      run_->log.warn_once(fmt::format("the validation's {} is not finite", monitor));
    } else if (!run_->best || (higher ? score > run_->best->score : score < run_->best->score)) {
      run_->best = Best{
          .monitor = monitor, .higher_is_better = higher, .score = score, .step = position_->step};
    }
  }

  int report_end() {
    if (signal_ != 0 && (!finished() || validation_due())) {
      reporter_.write_summary("interrupted");
      reporter_.conclude(fmt::format("saved and stopped by signal {}", signal_));
      run_->log.info("to go on, run the same command with -R");
      return kExitSignalBase + signal_;
    }
    const bool early = position_->step < run_->total_steps;
    if (early) {
      run_->log.info(position_->stop_reason);
    }
    reporter_.write_summary(early ? "stopped" : "completed");
    reporter_.conclude(early ? "stopped early" : "done");
    return kExitDone;
  }

  Run* run_;
  Assembly* assembly_;
  Position* position_;
  const TrainerSlot* settings_;
  Stepper stepper_;
  Saver saver_;
  Reporter reporter_;
  int signal_ = 0;
  bool save_requested_ = false;
  bool has_validated_ = false;
};

}  // namespace

void plan_steps(Run& run, const Sampler& sampler) {
  const TrainSettings& settings = run.settings().trainer.train;
  const auto steps_from = [&](std::int64_t offset) {
    return (sampler.batches_from(offset) + settings.accumulation_steps - 1) /
           settings.accumulation_steps;
  };
  Position& position = run.position;
  // With drop_last, a larger batch than before may not fit into what is left of the epoch.
  if (steps_from(position.offset) == 0) {
    ++position.epoch;
    position.offset = 0;
  }
  run.steps_per_epoch = steps_from(0);
  constexpr std::int64_t kEndless = std::int64_t{1} << 60U;
  run.total_steps = std::min(settings.max_steps.value_or(kEndless), kEndless);
  run.planned_steps = run.total_steps;
  if (settings.epochs || !settings.max_steps) {
    const std::int64_t later_epochs =
        std::min(settings.epochs.value_or(1) - position.epoch - 1, kEndless / run.steps_per_epoch);
    const std::int64_t left =
        later_epochs < 0 ? 0 : steps_from(position.offset) + (later_epochs * run.steps_per_epoch);
    if (position.step + left <= run.total_steps) {
      run.total_steps = position.step + left;
      run.planned_steps = (position.epoch + 1 + later_epochs) * run.steps_per_epoch;
    }
  }
}

int train(Run& run, Assembly& assembly) { return Loop(run, assembly).run(); }

}  // namespace trainer::core

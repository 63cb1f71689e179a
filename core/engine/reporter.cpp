#include "core/engine/reporter.h"

#include "core/base/text.h"

namespace trainer::core {

Reporter::Reporter(Run& run, const Assembly& assembly, const Stepper& stepper)
    : run_(&run), assembly_(&assembly), stepper_(&stepper) {}

void Reporter::count_step(std::int64_t samples, Seconds spent, Seconds waited) {
  for (Pace* pace : {&since_start_, &since_line_}) {
    ++pace->steps;
    pace->samples += samples;
    pace->spent += spent;
    pace->waited += waited;
  }
  if (redraw_.ready()) {
    show_progress();
  }
}

std::string Reporter::epoch_title() const {
  const auto& epochs = run_->settings().trainer.train.epochs;
  return fmt::format("epoch {}{}", run_->epoch_number(), epochs ? fmt::format("/{}", *epochs) : "");
}

void Reporter::show_progress() {
  const auto steps_left = static_cast<double>(run_->total_steps - run_->position.step);
  const ProgressLine line{
      .title = epoch_title(),
      .done = run_->position.step,
      .total = run_->total_steps,
      .detail = fmt::format("loss {:#.4g}", logged_loss_.value_or(stepper_->latest_loss())),
      .samples_per_second = since_start_.samples_per_second(),
      .seconds_left =
          steps_left * since_start_.spent.count() / static_cast<double>(since_start_.steps)};
  Console& console = run_->log.console();
  if (run_->group.is_main()) {
    console.set_status(line.to_string(/*with_bar=*/true));
  }
  if (!plain_line_.ready()) {
    return;
  }
  if (console.is_terminal()) {
    run_->log.debug(line.to_string(/*with_bar=*/false));
  } else {
    run_->log.info(line.to_string(/*with_bar=*/false));
  }
}

void Reporter::log_training() {
  if (since_line_.steps == 0) {
    return;
  }
  run_->unlogged.add("data_wait_seconds", since_line_.waited.count(),
                     static_cast<double>(since_line_.steps));
  Scores values = means_of(run_->unlogged.merged(run_->group));
  for (const Updater& updater : assembly_->updaters) {
    if (const auto own = values.find("loss/" + updater.name());
        own != values.end() && assembly_->updaters.size() > 1) {
      values["loss"] += own->second;
    }
  }
  if (values.contains("loss")) {
    logged_loss_ = values.at("loss");
  }
  values.insert(stepper_->rates().begin(), stepper_->rates().end());
  values["samples_per_second"] = since_line_.samples_per_second();
  if (run_->history) {
    run_->history->add({.phase = "train",
                        .step = run_->position.step,
                        .epoch = run_->epoch_number(),
                        .samples = run_->position.samples},
                       values);
  }
  run_->unlogged.clear();
  since_line_ = {};
}

void Reporter::log_validation(const Evaluation& evaluation) const {
  const std::int64_t step = run_->position.step;
  if (run_->history) {
    run_->history->add({.phase = "validation",
                        .step = step,
                        .epoch = run_->epoch_number(),
                        .samples = evaluation.samples},
                       evaluation.scores);
  }
  run_->log.info(fmt::format("{}  step {}  validation: {}{}", epoch_title(), step,
                             evaluation.to_string(),
                             run_->best && run_->best->step == step ? "  best so far" : ""));
}

void Reporter::write_summary(std::string_view status) const {
  if (!run_->history) {
    return;
  }
  const Position& position = run_->position;
  const auto& best = run_->best;
  Json summary = {
      {"status", status},
      {"steps", position.step},
      {"epochs", position.epoch},
      {"samples", position.samples},
      {"skipped_steps", position.skipped_steps},
      {"monitor", best ? Json(best->monitor) : Json()},
      {"best_score", best ? Json(best->score) : Json()},
      {"best_step", best ? Json(best->step) : Json()},
      {"scores", run_->scores},
      {"world_size", run_->group.size()},
      {"stop_reason", position.stop_reason.empty() ? Json() : Json(position.stop_reason)},
      {"error", nullptr}};
  // A resumed run with nothing left to do keeps the rate that it had.
  if (since_start_.steps > 0) {
    summary["samples_per_second"] = since_start_.samples_per_second();
  }
  run_->update_summary(std::move(summary));
}

void Reporter::conclude(std::string_view outcome) const {
  run_->log.console().set_status("");
  std::string text = fmt::format("{} at step {}", outcome, run_->position.step);
  if (since_start_.steps > 0) {
    text += fmt::format(", after {} of training at {} samples/s",
                        as_duration(since_start_.spent.count()),
                        with_commas(std::llround(since_start_.samples_per_second())));
  }
  if (run_->best) {
    text += fmt::format("\nbest {}: {:#.4g}, at step {}", run_->best->monitor, run_->best->score,
                        run_->best->step);
  }
  run_->log.info(
      fmt::format("{}\nweights: {}", text,
                  (run_->task.output.checkpoints() / "latest/model.safetensors").string()));
}

}  // namespace trainer::core

#include "tools/trainer/rank/terminal_sink.h"

#include <cmath>

#include "core/base/text.h"
#include "tools/trainer/tables.h"

namespace trainer::cli {
namespace {

bool is_detail(const std::string& name) { return std::ranges::count(name, '/') > 1; }

}  // namespace

std::string as_rate(double rate) {
  return rate < 100 ? fmt::format("{:.3g}", rate) : with_commas(std::llround(rate));
}

std::string scores_line(const Scores& scores, std::int64_t samples) {
  std::string text;
  for (const auto& [name, value] : scores) {
    if (!is_detail(name)) {
      text.insert(name == "loss" ? 0 : text.size(), fmt::format("{} {:#.4g}  ", name, value));
    }
  }
  return fmt::format("{}({})", text, counted(samples, "sample"));
}

std::string score_details(const Scores& scores) {
  std::string text;
  for (const auto& [name, value] : scores) {
    if (is_detail(name)) {
      text += fmt::format("\n  {} {:#.4g}", name, value);
    }
  }
  return text;
}

std::string TerminalSink::epoch_title(std::int64_t epoch) const {
  return fmt::format("epoch {}{}", epoch, epochs_ ? fmt::format("/{}", *epochs_) : "");
}

// "epoch 1/3 [=====     ] 211/469  loss 0.4120  5,130 samples/s  0:07 left"
std::string TerminalSink::progress_line(const host::ProgressUpdate& progress, bool with_bar) const {
  constexpr std::size_t kBarWidth = 10;
  const double fraction = std::clamp(
      static_cast<double>(progress.done) / static_cast<double>(progress.total), 0.0, 1.0);
  const std::string filled(static_cast<std::size_t>(fraction * kBarWidth), '=');
  return fmt::format("{} {} {}/{}  loss {:#.4g}  {} samples/s  {} left",
                     epoch_title(progress.epoch),
                     with_bar ? fmt::format("[{:<{}}]", filled, kBarWidth) : " step", progress.done,
                     progress.total, progress.loss, as_rate(progress.samples_per_second),
                     as_duration(progress.seconds_left));
}

void TerminalSink::show_progress(const host::ProgressUpdate& progress) {
  if (progress.phase == host::kValidationPhase) {
    if (progress.done == progress.total) {
      terminal_->set_status("");
    } else if (draws_ && (redraw_.ready() || progress.done == 0)) {
      terminal_->set_status(fmt::format("validating {}/{}", progress.done, progress.total));
    }
    return;
  }
  if (draws_ && redraw_.ready()) {
    terminal_->set_status(progress_line(progress, /*with_bar=*/true));
  }
  if (plain_line_.ready()) {
    const std::string line = progress_line(progress, /*with_bar=*/false);
    terminal_->is_interactive() ? log_->debug(line) : log_->info(line);
  }
}

void TerminalSink::add_metrics(const host::MetricsRow& row) {
  // A row without a step is the whole result of -V, which has a message of its own.
  if (row.phase == host::kValidationPhase && row.step > 0) {
    log_->info(fmt::format("{}  step {}  validation: {}{}", epoch_title(row.epoch), row.step,
                           scores_line(row.values, row.samples),
                           row.is_best ? "  best so far" : ""));
  }
}

}  // namespace trainer::cli

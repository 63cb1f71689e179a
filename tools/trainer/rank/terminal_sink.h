#pragma once

#include <optional>

#include "core/log/log.h"
#include "sdk/host/metrics_sink.h"
#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {

/// "0.412" or "5,130"
std::string as_rate(double rate);

/// "loss 0.2671  accuracy 0.9034  (10,000 samples)". It leaves out the scores that are details of
/// others, which are those with two slashes or more.
std::string scores_line(const Scores& scores, std::int64_t samples);
/// A line for each of those details.
std::string score_details(const Scores& scores);

/// Shows a run's progress bar and its validation scores.
class TerminalSink : public host::MetricsSink {
 public:
  /// Only one rank `draws` the bar. Each writes a line of progress to its log now and then.
  TerminalSink(Terminal& terminal, Log& log, bool draws, std::optional<std::int64_t> epochs)
      : terminal_(&terminal), log_(&log), draws_(draws), epochs_(epochs) {}

  void add_metrics(const host::MetricsRow& row) override;
  void show_progress(const host::ProgressUpdate& progress) override;

 private:
  std::string epoch_title(std::int64_t epoch) const;
  std::string progress_line(const host::ProgressUpdate& progress, bool with_bar) const;

  Terminal* terminal_;
  Log* log_;
  bool draws_;
  std::optional<std::int64_t> epochs_;
  Throttle redraw_{std::chrono::milliseconds(100)};
  Throttle plain_line_{std::chrono::seconds(5)};
};

}  // namespace trainer::cli

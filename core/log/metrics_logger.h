#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "core/checkpoint/train_state.h"
#include "core/log/media_log.h"
#include "core/log/running_sums.h"

namespace trainer::core {

using Seconds = std::chrono::duration<double>;

/// Rows have it only if some samples were skipped.
constexpr const char* kSkippedSamples = "host/skipped_samples";

/// How fast some steps went.
struct Throughput {
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  Seconds spent{0};
  /// The part of `spent` in which the steps waited for their data.
  Seconds waited{0};

  double samples_per_second() const {
    return steps == 0 ? 0 : static_cast<double>(samples) / spent.count();
  }
};

/// Collects what a rank logs, averages it over steps and ranks, and hands it to the sinks.
class MetricsLogger {
 public:
  /// What this rank has logged since a validation began.
  struct Validation {
    RunningSums sums;
    MediaLog media;
  };

  /// `state` gives each row its step. It must outlive this object, as must `group`.
  MetricsLogger(const Group& group, const TrainState& state) : group_(&group), state_(&state) {}

  /// `sink` must outlive this object.
  void add_sink(host::MetricsSink& sink) { sinks_.push_back(&sink); }
  /// Adds the sinks that write into the run folder: metrics.jsonl, and those of runtime plugins.
  void open_files(const host::SinkOptions& options);
  /// The present sizes of the sinks' files, for a checkpoint to record.
  host::LogSizes log_sizes() const;

  // These stand behind the functions of trainer::Context that have the same names.
  void log_scalar(std::string_view name, double value);
  void log_image(std::string_view name, const at::Tensor& image);
  void log_audio(std::string_view name, const at::Tensor& samples, std::int64_t sample_rate);

  /// The sums behind the next training row.
  RunningSums& training_sums() { return training_sums_; }
  /// Sets a number that rows report as it was last, and not as a mean, such as the learning rate.
  void set_latest(const std::string& name, double value) { latest_[name] = value; }
  /// Counts a step that has just ended, and shows the progress.
  void count_step(const Throughput& step, double loss, std::int64_t total_steps);
  /// Counts time in which a GPU finished steps that were counted before.
  void count_wait(Seconds waited);
  const Throughput& throughput() const { return since_start_; }
  /// Writes one row for the steps since the last one. With several optimizers, its "loss" is the
  /// sum of the numbers named in `losses`. A collective.
  void log_training(const std::vector<std::string>& losses);

  /// Until `end_validation`, all that components log goes into `validation`.
  void begin_validation(Validation& validation) { validation_ = &validation; }
  void end_validation() { validation_ = nullptr; }
  void publish(const MediaLog& media) const { media.publish(*group_, sinks_, state_->step); }
  void show_progress(const host::ProgressUpdate& progress) const;
  void write_row(const host::MetricsRow& row) const;

 private:
  const Group* group_;
  const TrainState* state_;
  std::vector<host::MetricsSink*> sinks_;
  std::vector<std::unique_ptr<host::MetricsSink>> file_sinks_;
  host::SinkOptions opened_with_;
  Validation* validation_ = nullptr;
  RunningSums training_sums_;
  Scores latest_;
  Throughput since_start_;
  Throughput since_row_;
  std::optional<double> logged_loss_;
};

}  // namespace trainer::core

#include "core/log/metrics_logger.h"

#include "core/log/jsonl_sink.h"
#include "core/plugin/runtime_plugins.h"

namespace trainer::core {

void MetricsLogger::open_files(const host::SinkOptions& options) {
  opened_with_ = options;
  add_sink(*file_sinks_.emplace_back(std::make_unique<JsonlSink>(options)));
  for (const auto* plugin : runtime_plugins<host::SinkPlugin>()) {
    add_sink(*file_sinks_.emplace_back(plugin->open(options)));
  }
}

host::LogSizes MetricsLogger::log_sizes() const {
  // The files of a sink that is not installed today stay on record, or it would later delete them.
  host::LogSizes sizes = opened_with_.log_sizes;
  for (const host::MetricsSink* sink : sinks_) {
    for (const fs::path& file : sink->files()) {
      // Someone who clears out logs must not end the run.
      std::error_code problem;
      if (const auto size = fs::file_size(file, problem); !problem) {
        sizes[file.lexically_relative(opened_with_.run_folder)] = static_cast<std::int64_t>(size);
      }
    }
  }
  return sizes;
}

void MetricsLogger::log_scalar(std::string_view name, double value) {
  refuse_host_name(name);
  (validation_ != nullptr ? validation_->sums : training_sums_).add(std::string(name), value, 1);
}

// Rank 0 converts a tensor even if no sink wants it, so that a dry run shows a wrong shape.

void MetricsLogger::log_image(std::string_view name, const at::Tensor& image) {
  if (validation_ != nullptr) {
    validation_->media.add_image(name, to_image_bytes(image));
  } else if (group_->is_main()) {
    const at::Tensor bytes = to_image_bytes(image);
    for (host::MetricsSink* sink : sinks_) {
      sink->add_image(state_->step, name, bytes);
    }
  }
}

void MetricsLogger::log_audio(std::string_view name, const at::Tensor& samples,
                              std::int64_t sample_rate) {
  if (validation_ != nullptr) {
    validation_->media.add_audio(name, to_audio_samples(samples, sample_rate), sample_rate);
  } else if (group_->is_main()) {
    const at::Tensor integers = to_audio_samples(samples, sample_rate);
    for (host::MetricsSink* sink : sinks_) {
      sink->add_audio(state_->step, name, integers, sample_rate);
    }
  }
}

void MetricsLogger::count_step(const Throughput& step, double loss, std::int64_t total_steps) {
  for (Throughput* total : {&since_start_, &since_row_}) {
    total->steps += step.steps;
    total->samples += step.samples;
    total->spent += step.spent;
    total->waited += step.waited;
  }
  const Seconds each_step = since_start_.spent / since_start_.steps;
  show_progress({.phase = host::kTrainPhase,
                 .done = state_->step,
                 .total = total_steps,
                 .epoch = state_->epoch_number(),
                 .loss = logged_loss_.value_or(loss),
                 .samples_per_second = since_start_.samples_per_second(),
                 .seconds_left = (each_step * (total_steps - state_->step)).count()});
}

void MetricsLogger::count_wait(Seconds waited) {
  since_start_.spent += waited;
  since_row_.spent += waited;
}

void MetricsLogger::log_training(const std::vector<std::string>& losses) {
  if (since_row_.steps == 0) {
    return;
  }
  training_sums_.add("data_wait_seconds", since_row_.waited.count(),
                     static_cast<double>(since_row_.steps));
  Scores values = means_of(training_sums_.merged(*group_));
  for (const std::string& name : losses) {
    if (losses.size() > 1 && values.contains(name)) {
      values["loss"] += values.at(name);
    }
  }
  if (values.contains("loss")) {
    logged_loss_ = values.at("loss");
  }
  values.insert(latest_.begin(), latest_.end());
  values["samples_per_second"] = since_row_.samples_per_second();
  if (state_->skipped_samples > 0) {
    values[kSkippedSamples] = static_cast<double>(state_->skipped_samples);
  }
  write_row({.phase = host::kTrainPhase,
             .step = state_->step,
             .epoch = state_->epoch_number(),
             .samples = state_->samples,
             .values = std::move(values)});
  training_sums_.clear();
  since_row_ = {};
}

void MetricsLogger::show_progress(const host::ProgressUpdate& progress) const {
  for (host::MetricsSink* sink : sinks_) {
    sink->show_progress(progress);
  }
}

void MetricsLogger::write_row(const host::MetricsRow& row) const {
  for (host::MetricsSink* sink : sinks_) {
    sink->add_metrics(row);
  }
}

}  // namespace trainer::core

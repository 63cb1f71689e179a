#pragma once

#include <trainer/metric.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/host/runtime_plugin.h"
#include "sdk/host/value.h"

namespace trainer::host {

constexpr std::string_view kTrainPhase = "train";
constexpr std::string_view kValidationPhase = "validation";

/// What one line of metrics.jsonl holds.
struct MetricsRow {
  std::string_view phase;
  std::int64_t step = 0;
  /// The epoch of that step, counted from 1.
  std::int64_t epoch = 0;
  std::int64_t samples = 0;
  Scores values = {};
  /// Whether this is a validation with the best monitored score so far.
  bool is_best = false;
};

/// What a progress bar shows. Training counts steps. A validation counts batches, and sets only
/// the first three members.
struct ProgressUpdate {
  std::string_view phase;
  std::int64_t done = 0;
  std::int64_t total = 0;
  std::int64_t epoch = 0;
  double loss = 0;
  double samples_per_second = 0;
  double seconds_left = 0;
};

/// The scores of single validation samples, each after its sample's name.
using SampleScores = std::vector<std::pair<std::string, Scores>>;

/// A logger: a place that a run's numbers, images and audio go to.
class MetricsSink {
 public:
  virtual ~MetricsSink() = default;

  virtual void add_metrics(const MetricsRow& row) = 0;
  virtual void add_sample_scores(std::int64_t /*step*/, const SampleScores& /*scores*/) {}
  /// `image` is [C, H, W] of bytes, on the CPU, with 1, 3 or 4 channels.
  virtual void add_image(std::int64_t /*step*/, std::string_view /*name*/,
                         const at::Tensor& /*image*/) {}
  /// `samples` is [C, T] of 16-bit integers, on the CPU.
  virtual void add_audio(std::int64_t /*step*/, std::string_view /*name*/,
                         const at::Tensor& /*samples*/, std::int64_t /*sample_rate*/) {}
  /// Runs after every step and every validation batch, so it must be quick.
  virtual void show_progress(const ProgressUpdate& /*progress*/) {}

  /// The files in the run folder that this sink appends to. Each checkpoint records their sizes.
  virtual std::vector<std::filesystem::path> files() const { return {}; }
};

/// The sizes of log files in bytes, by their paths inside the run folder.
using LogSizes = std::map<std::string, std::int64_t>;

/// Where a sink starts: at step 0, or at the checkpoint that the run resumes from.
struct SinkOptions {
  std::filesystem::path run_folder;
  std::int64_t step = 0;
  LogSizes log_sizes = {};
  /// The run's config, with its defaults filled in.
  const detail::Value* config = nullptr;

  /// A sink cuts each of its files back to this size, so that no step is logged twice.
  std::uintmax_t size_to_keep(const std::filesystem::path& file) const {
    const auto found = log_sizes.find(file.lexically_relative(run_folder).string());
    return found == log_sizes.end() ? 0
                                    : std::min(std::filesystem::file_size(file),
                                               static_cast<std::uintmax_t>(found->second));
  }
};

/// Adds a sink to every run that has a run folder.
class SinkPlugin {
 public:
  using Interface = SinkPlugin;
  static constexpr std::string_view kFolder = "sinks";
  virtual ~SinkPlugin() = default;

  /// Runs on rank 0 only.
  virtual std::unique_ptr<MetricsSink> open(const SinkOptions& options) const = 0;
};

}  // namespace trainer::host

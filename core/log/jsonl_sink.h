#pragma once

#include "core/log/run_folder.h"
#include "sdk/host/metrics_sink.h"

namespace trainer::core {

/// Writes a run's metrics.jsonl, and the files of its scores folder.
class JsonlSink : public host::MetricsSink {
 public:
  /// Takes out what was logged after the checkpoint that the run resumes from. The lines that go
  /// are kept in logs/dropped-metrics.jsonl.
  explicit JsonlSink(const host::SinkOptions& options);

  void add_metrics(const host::MetricsRow& row) override;
  void add_sample_scores(std::int64_t step, const host::SampleScores& scores) override;
  std::vector<fs::path> files() const override { return {folder_.metrics()}; }

 private:
  RunFolder folder_;
  File metrics_;
};

}  // namespace trainer::core

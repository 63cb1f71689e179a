#pragma once

#include <trainer/metric.h>

#include <map>
#include <string>

#include "core/report/run_folder.h"
#include "core/report/tensorboard.h"

namespace trainer::core {

using LogSizes = std::map<std::string, std::int64_t>;

/// The start of a line of metrics.jsonl.
struct Moment {
  std::string_view phase;
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::int64_t samples = 0;
};

/// A run's numbers over time: metrics.jsonl, scores/ and TensorBoard. Only rank 0 has one.
class History {
 public:
  /// Cuts the files back to `sizes`, their lengths at the checkpoint of `step`, so that no step
  /// shows twice. The lines that go are kept in logs/dropped-metrics.jsonl.
  History(RunFolder folder, std::int64_t step, const LogSizes& sizes);

  void add(const Moment& moment, const Scores& values);
  /// Writes scores/step-<N>.jsonl.
  void add_samples(std::int64_t step, const std::vector<Json>& lines) const;
  EventFile& events() { return events_; }
  LogSizes sizes() const;

 private:
  RunFolder folder_;
  File metrics_;
  EventFile events_;
};

/// Makes the logs as durable as the checkpoint that records their sizes. Any thread may call it.
void sync_logs(const RunFolder& folder, const LogSizes& sizes);

}  // namespace trainer::core

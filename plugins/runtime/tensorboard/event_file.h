#pragma once

#include <cstdio>

#include "sdk/host/metrics_sink.h"

namespace trainer::tensorboard {

/// A new event file in the run's tensorboard folder. Every event is written at once.
class EventFile : public host::MetricsSink {
 public:
  /// Cuts the earlier event files back to the checkpoint, and tells a TensorBoard that is already
  /// running to forget the steps after it.
  explicit EventFile(const host::SinkOptions& options);

  void add_metrics(const host::MetricsRow& row) override;
  void add_image(std::int64_t step, std::string_view name, const at::Tensor& image) override;
  void add_audio(std::int64_t step, std::string_view name, const at::Tensor& samples,
                 std::int64_t sample_rate) override;
  std::vector<std::filesystem::path> files() const override;

 private:
  void write_event(std::int64_t step, const std::string& content);

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace trainer::tensorboard

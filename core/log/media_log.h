#pragma once

#include "core/dist/group.h"
#include "sdk/host/metrics_sink.h"

namespace trainer::core {

/// These take what Context::log_image and log_audio do, and give what a MetricsSink takes. They
/// throw for a tensor of the wrong shape.
at::Tensor to_image_bytes(const at::Tensor& image);
at::Tensor to_audio_samples(const at::Tensor& samples, std::int64_t sample_rate);

/// Collects the images, audio and single samples' scores of one rank's share of a validation, so
/// that they reach rank 0's sinks whichever rank a sample went to.
class MediaLog {
 public:
  void add_sample_scores(std::string_view name, const Scores& scores);
  void add_image(std::string_view name, const at::Tensor& bytes);
  void add_audio(std::string_view name, const at::Tensor& samples, std::int64_t sample_rate);

  /// Hands those of all ranks to `sinks`. Of two with one name, the lower rank's wins. A
  /// collective.
  void publish(const Group& group, const std::vector<host::MetricsSink*>& sinks,
               std::int64_t step) const;

 private:
  host::SampleScores samples_;
  std::map<std::string, Json> images_;
  std::map<std::string, Json> sounds_;
};

}  // namespace trainer::core

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace track {

struct Metric {
  /// The phase and the name, as in TensorBoard: "train/loss".
  std::string name;
  double value = 0;
  std::int64_t step = 0;
  /// The time that the training steps have taken until then. It follows from the file alone, so a
  /// metric that is sent twice is the same both times, and the server keeps one.
  double seconds = 0;
};

/// Reads a metrics.jsonl as it grows. A copy goes on from where the original was.
class MetricsTail {
 public:
  /// The numbers of the next whole lines, of which it takes no more once it has `enough`.
  std::vector<Metric> read(const std::filesystem::path& file, std::size_t enough);

 private:
  std::streamoff offset_ = 0;
  double samples_ = 0;
  double seconds_ = 0;
};

}  // namespace track

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/checkpoint/train_state.h"
#include "core/plugin/loaded_versions.h"

namespace trainer::core {

constexpr std::int64_t kCheckpointFormat = 1;
constexpr std::size_t kMaxManifestBytes = std::size_t{16} << 20U;

/// A length and a CRC-32C, of bytes that arrive in pieces.
struct Checksum {
  std::int64_t bytes = 0;
  std::uint32_t crc = 0;

  void add(std::string_view piece);
  static Checksum of(std::string_view all);
  bool operator==(const Checksum&) const = default;
};

/// Running sums by name, each as its total and its count.
using Totals = std::map<std::string, std::pair<double, double>>;

/// What tells a run's datasets from others. Each is empty where that is not known.
struct DataFingerprints {
  std::string training;
  std::string validation;
};

/// A checkpoint's manifest.json.
struct Manifest {
  TrainState state;
  std::int64_t world_size = 1;
  /// What else decides the last bits of the results: device, threads and precision.
  std::string runtime;
  std::int64_t dataset_size = 0;
  DataFingerprints fingerprints = {};
  /// The file with the weights that validation scores. Release 1.0.0 did not record it.
  std::string scored_weights = {};
  std::optional<BestScore> best;
  std::map<std::string, double> scores;
  /// The sums for the next training line of metrics.jsonl.
  Totals unlogged;
  /// How long the run's logs were, by their paths in the run folder.
  std::map<std::string, std::int64_t> log_sizes;
  PluginBuilds plugins;
  std::map<std::string, Checksum> files;
  /// Files of weights that the run's checkpoints share, and that lie beside them.
  std::map<std::string, Checksum> frozen_files = {};
};

/// A checkpoint that is not damaged, but from a later release.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

std::string to_text(const Manifest& manifest);

/// Throws an Error with the reason if the text is damaged.
Manifest parse_manifest(std::string_view text);

}  // namespace trainer::core

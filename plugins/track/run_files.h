#pragma once

// What a tracker reads from a run folder, and keeps there.

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace track {

namespace fs = std::filesystem;

/// Every value of config.toml as text, by its dotted key.
std::map<std::string, std::string> read_settings(const fs::path& run);

/// The `status` of summary.json.
std::string read_status(const fs::path& run);

struct BestWeights {
  fs::path file;
  std::string checkpoint;
};

/// The weights that earned the best score, or without one the latest.
std::optional<BestWeights> find_best_weights(const fs::path& run);

/// A random name that the folder keeps in `file`, by which a resumed run finds its record.
std::string lasting_id(const fs::path& file);

}  // namespace track

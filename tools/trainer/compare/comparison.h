#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/config/value.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// What a run's summary.json and config.toml say.
struct ComparedRun {
  fs::path folder;
  /// The folder, without what it has in common with the other runs' folders.
  std::string name = {};
  std::string status = {};
  std::string error = {};
  /// The name of the score in `best`.
  std::string monitor = {};
  bool higher_is_better = false;
  std::optional<double> best = {};
  std::optional<double> best_step = {};
  std::optional<double> steps = {};
  std::optional<double> world_size = {};
  std::optional<double> samples_per_second = {};
  /// Every value of the config, by its dotted key.
  std::map<std::string, Value> settings = {};
};

struct Comparison {
  /// The best comes first. Runs that monitor different scores are ranked apart.
  std::vector<ComparedRun> runs;
  /// The keys whose values are not the same in all runs.
  std::vector<std::string> keys;

  template <class Member>
  bool differs_in(Member ComparedRun::* member) const {
    return std::ranges::any_of(runs,
                               [&](auto& run) { return run.*member != runs.front().*member; });
  }
};

/// The run folders among `places` and below them, each once. Throws if there is none.
std::vector<fs::path> find_runs(const std::vector<std::string>& places);

/// The runs may still be going. It prints a warning for each file that it cannot read.
Comparison compare_runs(const std::vector<fs::path>& folders);

/// What --compare --json prints.
Json comparison_json(const Comparison& comparison);

}  // namespace trainer::cli

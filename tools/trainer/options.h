#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/trainer/launch/placement.h"

namespace trainer::cli {

constexpr std::size_t kMaxTrials = 10'000;

/// --sweep, and the flags that go with it.
struct SweepFlags {
  /// Each is a key with its values.
  std::vector<std::string> axes = {};
  /// The size of a random sample; 0 for every combination.
  std::size_t trials = 0;
  std::uint64_t seed = 0;
  int jobs = 1;
  std::optional<std::size_t> trial = {};
};

/// The command line.
struct Options {
  std::string configuration;
  std::vector<std::string> overrides;
  std::vector<std::string> plugin_paths;
  std::string output;
  PlacementFlags placement;
  int max_restarts = 0;
  bool no_fork = false;
  bool quick_start = false;
  bool resume = false;
  bool resume_if_exists = false;
  std::string preloaded;
  bool no_strict = false;
  bool only_validation = false;
  std::vector<std::string> predict;
  bool dry_run = false;
  std::int64_t time_steps = 0;
  bool find_lr = false;
  SweepFlags sweep;
  std::vector<std::string> compare;
  bool print_config = false;
  bool list_plugins = false;
  std::string describe;
  /// What is exported is in `preloaded`.
  bool exports = false;
  bool adapter = false;
  std::string model;
  std::vector<std::int64_t> free_dims;
  bool schema = false;
  std::string new_plugin;
  std::string kind = "model";
  std::string build_plugin;
  /// What follows "--", for --build-plugin.
  std::vector<std::string> cmake_arguments;
  std::string check_plugin;
  std::string get_data;
  bool json = false;
  bool verbose = false;
  bool help = false;
  bool version = false;
  /// When the command began, for `trainer.train.max_seconds`.
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();

  /// Whether the command needs no -C, if its weights are a run's.
  bool can_use_config_of_run() const {
    return !preloaded.empty() && !quick_start && (exports || only_validation || !predict.empty());
  }
};

/// Throws an Error for flags that are unknown, or that do not go together.
Options parse_options(int argc, const char* const* argv);

std::string help_text();

}  // namespace trainer::cli

#pragma once

#include <string>
#include <vector>

#include "tools/trainer/launch/placement.h"

namespace trainer::cli {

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
  std::string predict;
  bool dry_run = false;
  bool print_config = false;
  bool list_plugins = false;
  std::string describe;
  std::string export_from;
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
};

/// Throws an Error for flags that are unknown, or that do not go together.
Options parse_options(int argc, const char* const* argv);

std::string help_text();

}  // namespace trainer::cli

#pragma once

#include <functional>
#include <string>
#include <vector>

namespace trainer::cli {

struct PoolOptions {
  /// The number of trials that run at a time. If it is more than one, their standard output is
  /// dropped, and their standard error is handed to `on_end`.
  int jobs = 1;
  /// Once this is false, no further trial starts. The first one starts in any case.
  std::function<bool()> has_time;
  std::function<void(std::size_t trial)> on_start;
  /// Runs in a new process, and returns its exit status. No two running trials have one `slot`,
  /// which is below `jobs`.
  std::function<int(std::size_t trial, int slot)> run;
  std::function<void(std::size_t trial, int exit_status, const std::string& errors)> on_end;
};

/// Runs each of `trials` in a forked process, which dies with this one. Signals to save or to stop
/// are passed on. After one to stop, no further trial starts, and the signal is returned; else 0.
int run_pool(const std::vector<std::size_t>& trials, const PoolOptions& options);

}  // namespace trainer::cli

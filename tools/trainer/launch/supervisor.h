#pragma once

#include <csignal>
#include <functional>
#include <optional>
#include <string>

#include "tools/trainer/rank_status.h"

namespace trainer::cli {

/// How a set of ranks ended.
struct JobResult {
  int exit_status = 0;
  /// The first cause of a failure; empty if there was none.
  std::string error = {};
  /// What a rank was doing when it crashed.
  std::string crashed_in = {};
  bool reached_training = false;
  /// The failure was no mistake in the set-up, no decision of all ranks, and no request to stop.
  bool may_restart = false;
  int gpu_count = 0;
  bool dropped_channels_last = false;
};

struct JobOptions {
  int ranks = 1;
  int first_rank = 0;
  /// Other processes start the rest of the run's ranks.
  bool has_remote_peers = false;
  /// Seconds without progress after which the job counts as stuck.
  std::optional<double> timeout = {};
  /// Whether errors say which rank they come from.
  bool name_ranks = true;
  /// If false, the one rank runs in this process, and nothing watches it for a crash or a hang.
  bool fork = true;
  /// Runs when a signal first asks the training ranks to save and stop.
  std::function<void()> on_stop = {};
};

using RankBody = std::function<int(int rank, RankStatus& status)>;

/// Runs `body` in one new process for each rank, and returns when all are gone. `body`
/// returns an exit status, after RankStatus::set_error if it failed. One rank's failure ends the
/// others, and so does the death of this process. Signals to stop or to save are passed on.
///
/// The processes are forked, which spares each the half second that loading LibTorch takes. That
/// is safe only while this process has started no thread, so it must never run a LibTorch
/// operation or load a user's plugin itself.
JobResult run_job(const JobOptions& options, const RankBody& body);

/// Prints the job's error, if it has one, and returns its exit status.
int report(const JobResult& result);

/// Blocks the signals to stop and to save, and SIGCHLD, for `sigtimedwait` to take.
sigset_t block_watched_signals();

/// Ends this process at once, without static destructors: plugins' statics may hold tensors or
/// registrations whose owners are destroyed in an order that nobody controls.
[[noreturn]] void exit_now(int status);

}  // namespace trainer::cli

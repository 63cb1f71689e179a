#include "tools/trainer/sweep/trial_pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/file.h"
#include "tools/trainer/launch/supervisor.h"

namespace trainer::cli {
namespace {

struct RunningTrial {
  std::size_t trial = 0;
  pid_t pid = -1;
  Descriptor errors;
};

RunningTrial start_trial(std::size_t trial, int slot, const PoolOptions& options) {
  options.on_start(trial);
  Descriptor errors(::memfd_create("errors", MFD_CLOEXEC));
  const pid_t sweep = ::getpid();
  std::fflush(nullptr);
  const pid_t pid = errors.get() < 0 ? -1 : ::fork();
  if (pid < 0) {
    fail("cannot start trial {}: {}", trial, last_system_error());
  }
  if (pid > 0) {
    return {.trial = trial, .pid = pid, .errors = std::move(errors)};
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != sweep) {
    ::_exit(kExitFailure);
  }
  if (options.jobs > 1) {
    ::fcntl(errors.get(), F_SETFL, O_APPEND);
    ::dup2(errors.get(), STDERR_FILENO);
    ::dup2(File("/dev/null", O_WRONLY).descriptor(), STDOUT_FILENO);
  }
  try {
    exit_now(options.run(trial, slot));
  } catch (const std::exception& error) {
    exit_now(report({.exit_status = kExitMistake, .error = error.what()}));
  }
}

bool reap_trial(const RunningTrial& running, const PoolOptions& options) {
  int state = 0;
  if (::waitpid(running.pid, &state, WNOHANG) == 0) {
    return false;
  }
  const MappedFile errors(fmt::format("/proc/self/fd/{}", running.errors.get()));
  options.on_end(running.trial,
                 WIFEXITED(state) ? WEXITSTATUS(state) : kExitSignalBase + WTERMSIG(state),
                 std::string(errors.bytes()));
  return true;
}

int free_slot(const std::map<int, RunningTrial>& slots) {
  int slot = 0;
  while (slots.contains(slot)) {
    ++slot;
  }
  return slot;
}

}  // namespace

int run_pool(const std::vector<std::size_t>& trials, const PoolOptions& options) {
  const sigset_t watched = block_watched_signals();
  std::map<int, RunningTrial> slots;
  int stop = 0;
  for (std::size_t next = 0;;) {
    const bool has_more = stop == 0 && next < trials.size() && (next == 0 || options.has_time());
    if (!has_more && slots.empty()) {
      return stop;
    }
    const bool may_start = has_more && std::ssize(slots) < options.jobs;
    // A signal that has come between two trials must keep the second from starting.
    const timespec patience{.tv_sec = may_start ? 0 : 1, .tv_nsec = 0};
    const int signal = ::sigtimedwait(&watched, nullptr, &patience);
    if (signal > 0 && signal != SIGCHLD) {
      stop = signal == SIGUSR1 ? stop : signal;
      std::ranges::for_each(slots, [&](const auto& entry) { ::kill(entry.second.pid, signal); });
    } else if (signal < 0 && may_start) {
      const int slot = free_slot(slots);
      slots.emplace(slot, start_trial(trials[next++], slot, options));
    }
    std::erase_if(slots, [&](const auto& entry) { return reap_trial(entry.second, options); });
  }
}

}  // namespace trainer::cli

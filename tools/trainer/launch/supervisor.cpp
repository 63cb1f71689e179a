#include "tools/trainer/launch/supervisor.h"

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstring>
#include <iostream>
#include <memory>
#include <vector>

#include "tools/trainer/rank/terminal.h"

namespace trainer::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr timespec kPollInterval = {.tv_sec = 0, .tv_nsec = 50'000'000};
/// After a failure: how long to wait for its real cause, or for a checkpoint being written.
constexpr Seconds kGrace{3};

struct Unmap {
  void operator()(RankStatus* status) const { ::munmap(status, sizeof(RankStatus)); }
};

struct Rank {
  int number = 0;
  pid_t pid = -1;
  std::unique_ptr<RankStatus, Unmap> status;
  std::optional<int> ended;  // as waitpid reports it
  bool suspended = false;

  bool crashed() const { return ended && WIFSIGNALED(*ended); }
  bool has_error() const { return status->error.front() != '\0'; }
  /// A plugin that calls exit() never reaches the end of the rank's body, whatever its status.
  bool failed() const { return ended && (crashed() || has_error() || !status->finished); }
  bool failed_by_itself() const { return failed() && (crashed() || !status->waiting); }
  std::string where() const {
    return status->activity.front() == '\0' ? "" : fmt::format(" in {}", status->activity.data());
  }
};

std::string signal_name(int signal) {
  const char* description = ::strsignal(signal);
  return fmt::format("signal {} ({}{})", signal, description == nullptr ? "unknown" : description,
                     signal == SIGKILL ? "; the system does that when memory runs out" : "");
}

int run_body(const RankBody& body, int rank, RankStatus& status) {
  try {
    return body(rank, status);
  } catch (const std::exception& error) {
    status.set_error(error.what());
    return kExitFailure;
  }
}

JobResult run_in_this_process(const JobOptions& options, const RankBody& body) {
  // It is never freed, since the signal handlers keep it.
  RankStatus& status = *new RankStatus;
  status.handle_signals(/*has_supervisor=*/false);
  JobResult result{.exit_status = run_body(body, options.first_rank, status),
                   .error = status.error.data(),
                   .reached_training = status.training,
                   .gpu_count = status.gpu_count};
  if (!result.error.empty()) {
    result.exit_status =
        result.reached_training && !status.is_mistake ? kExitFailure : kExitMistake;
  }
  return result;
}

class Job {
 public:
  explicit Job(JobOptions options)
      : options_(std::move(options)), watched_(block_watched_signals()) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    send(SIGKILL);
    for (const Rank& rank : ranks_) {
      if (!rank.ended && rank.pid > 0) {
        ::waitpid(rank.pid, nullptr, 0);
      }
    }
  }

  void start(const RankBody& body) {
    const pid_t launcher = ::getpid();
    std::fflush(nullptr);
    for (int number = options_.first_rank; number < options_.first_rank + options_.ranks;
         ++number) {
      void* memory = ::mmap(nullptr, sizeof(RankStatus), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
      if (memory == MAP_FAILED) {
        fail("cannot start rank {}: {}", number, last_system_error());
      }
      Rank& rank = ranks_.emplace_back();
      rank.number = number;
      rank.status.reset(new (memory) RankStatus);
      rank.pid = ::fork();
      if (rank.pid < 0) {
        fail("cannot start rank {}: {}", number, last_system_error());
      }
      if (rank.pid == 0) {
        become(rank, launcher, body);
      }
    }
  }

  JobResult watch() {
    for (;;) {
      const int signal = ::sigtimedwait(&watched_, nullptr, &kPollInterval);
      reap();
      auto result = signal > 0 && signal != SIGCHLD ? on_signal(signal) : std::nullopt;
      result = result ? result : outcome();
      if (result) {
        result->reached_training = training();
        result->gpu_count = ranks_.front().status->gpu_count;
        result->dropped_channels_last = ranks_.front().status->dropped_channels_last;
        return *result;
      }
    }
  }

 private:
  [[noreturn]] void become(Rank& rank, pid_t launcher, const RankBody& body) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != launcher) {
      ::_exit(kExitFailure);
    }
    rank.status->handle_signals(/*has_supervisor=*/true);
    sigprocmask(SIG_UNBLOCK, &watched_, nullptr);
    const int status = run_body(body, rank.number, *rank.status);
    rank.status->finished = true;
    exit_now(status);
  }

  bool training() const {
    return std::ranges::any_of(ranks_,
                               [](const Rank& rank) { return rank.status->training.load(); });
  }

  void send(int signal) const {
    for (const Rank& rank : ranks_) {
      if (!rank.ended && rank.pid > 0) {
        ::kill(rank.pid, signal);
      }
    }
  }

  void reap() {
    for (Rank& rank : ranks_) {
      int state = 0;
      while (!rank.ended && ::waitpid(rank.pid, &state, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        rank.suspended = WIFSTOPPED(state);
        if (WIFEXITED(state) || WIFSIGNALED(state)) {
          rank.ended = state;
        }
      }
    }
  }

  std::optional<JobResult> on_signal(int signal) {
    if (signal != SIGUSR1) {
      const bool insists =
          signal == SIGINT && asked_at_ && Clock::now() - *asked_at_ > kSecondCtrlCAfter;
      if (insists || !training()) {
        return JobResult{.exit_status = kExitSignalBase + signal};
      }
      if (!asked_at_) {
        asked_at_ = Clock::now();
        if (options_.on_stop) {
          options_.on_stop();
        }
      }
    }
    send(signal);
    return std::nullopt;
  }

  std::optional<JobResult> outcome() {
    const bool all_ended =
        std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.ended.has_value(); });
    if (std::ranges::none_of(ranks_, &Rank::failed)) {
      if (all_ended) {
        return JobResult{.exit_status = WEXITSTATUS(ranks_.front().ended.value_or(0))};
      }
      return check_progress();
    }
    failed_at_ = failed_at_.value_or(Clock::now());
    if (cause_ == nullptr || !cause_->failed_by_itself()) {
      const auto own = std::ranges::find_if(ranks_, &Rank::failed_by_itself);
      cause_ = &*(own != ranks_.end() ? own : std::ranges::find_if(ranks_, &Rank::failed));
    }
    const bool saving = !ranks_.front().ended && ranks_.front().status->saving;
    // After a decision of all ranks nothing is broken, so a checkpoint gets the time that it needs.
    const Seconds grace = saving && cause_->status->error_is_shared
                              ? Seconds(options_.timeout.value_or(INFINITY))
                              : kGrace;
    if (!all_ended && (saving || !cause_->failed_by_itself()) &&
        Clock::now() - *failed_at_ < grace) {
      return std::nullopt;
    }
    return describe_failure(*cause_);
  }

  JobResult failure(std::string error, bool killed = false) const {
    const bool mistake =
        (!training() && !killed) || (cause_ != nullptr && cause_->status->is_mistake);
    return {.exit_status = mistake ? kExitMistake : kExitFailure,
            .error = std::move(error),
            .may_restart = !mistake && !asked_at_};
  }

  JobResult describe_failure(const Rank& rank) const {
    const std::string who = options_.name_ranks ? fmt::format("rank {}", rank.number) : "trainer";
    const int state = rank.ended.value_or(0);
    if (options_.has_remote_peers && !rank.failed_by_itself()) {
      return failure(fmt::format(
          "{} {}; if another rank failed first, its output or log has the cause\n{}", who,
          training() ? "lost its connection to another rank"
                     : "could not connect to the other ranks",
          rank.status->error.data()));
    }
    if (rank.has_error()) {
      const bool named = options_.name_ranks && !rank.status->error_is_shared;
      JobResult result = failure((named ? who + ": " : "") + rank.status->error.data());
      result.may_restart = result.may_restart && !rank.status->error_is_shared;
      return result;
    }
    JobResult result = failure(
        rank.crashed()
            ? fmt::format("{} died{} of {}", who, rank.where(), signal_name(WTERMSIG(state)))
            : fmt::format("{} exited{} with status {}", who, rank.where(), WEXITSTATUS(state)),
        rank.crashed() && WTERMSIG(state) == SIGKILL);
    result.crashed_in = rank.status->activity.data();
    return result;
  }

  std::optional<JobResult> check_progress() {
    std::uint64_t ticks = 0;
    for (const Rank& rank : ranks_) {
      ticks += rank.status->ticks;
    }
    // A long gap means that this process was suspended too, which is no fault of the ranks.
    const Seconds gap = std::min<Seconds>(Clock::now() - checked_at_, Seconds(0.5));
    checked_at_ = Clock::now();
    idle_ = ticks == ticks_ && !ranks_.front().status->preparing ? idle_ + gap : Seconds(0);
    ticks_ = ticks;
    if (!options_.timeout || idle_.count() < *options_.timeout) {
      return std::nullopt;
    }
    std::vector<std::string> stuck;
    for (const Rank& rank : ranks_) {
      if (!rank.ended && (rank.suspended || !rank.status->waiting)) {
        stuck.push_back(fmt::format("rank {} is stuck{}{}", rank.number, rank.where(),
                                    rank.suspended ? " (it was suspended)" : ""));
      }
    }
    if (stuck.empty()) {
      stuck.emplace_back(
          options_.has_remote_peers
              ? fmt::format(
                    "rank {} is waiting for a rank elsewhere, which is stuck, gone or cut off",
                    options_.first_rank)
              : "all ranks are stuck waiting for each other");
    }
    return failure(
        fmt::format("{}: no progress for {} s\nif that is to be expected, raise meta.timeout",
                    fmt::join(stuck, "; "), *options_.timeout));
  }

  JobOptions options_;
  sigset_t watched_{};
  std::vector<Rank> ranks_;
  const Rank* cause_ = nullptr;
  std::optional<Clock::time_point> asked_at_;
  std::optional<Clock::time_point> failed_at_;
  Clock::time_point checked_at_ = Clock::now();
  Seconds idle_{0};
  std::uint64_t ticks_ = 0;
};

}  // namespace

sigset_t block_watched_signals() {
  sigset_t watched{};
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGXCPU}) {
    sigaddset(&watched, signal);
  }
  struct sigaction hangup{};
  if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
    sigaddset(&watched, SIGHUP);
  }
  // They stay blocked after the job, so that one sent between two jobs reaches the second.
  sigprocmask(SIG_BLOCK, &watched, nullptr);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  return watched;
}

int report(const JobResult& result) {
  if (!result.error.empty()) {
    print_error(result.error);
  }
  return result.exit_status;
}

JobResult run_job(const JobOptions& options, const RankBody& body) {
  if (!options.fork) {
    return run_in_this_process(options, body);
  }
  Job job(options);
  job.start(body);
  return job.watch();
}

void exit_now(int status) {
  std::cout.flush();
  std::fflush(nullptr);
  ::_exit(status);
}

}  // namespace trainer::cli

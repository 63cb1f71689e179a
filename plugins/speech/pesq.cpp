#include "pesq.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <torch/torch.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>

#include "resampler.h"
#include "signal_scores.h"

namespace speech {
namespace {

constexpr const char* kWorkerScript =
#include "pesq_worker.inc"
    ;

}  // namespace

/// One Python process. The scorer can crash on a clip, and is then started again for the next.
class Pesq::Worker {
 public:
  explicit Worker(std::string python) : python_(std::move(python)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  void start() {
    // Unlike a pipe, a socket can be written to without a SIGPIPE when its reader has died.
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw NoScore(c10::utils::str_error(errno));
    }
    socket_ = ends[0];
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    std::string flag = "-c";
    std::string script = kWorkerScript;
    const std::array<char*, 4> arguments = {python_.data(), flag.data(), script.data(), nullptr};
    const int problem =
        ::posix_spawnp(&pid_, python_.c_str(), &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    if (problem != 0) {
      pid_ = 0;
      stop();
      throw NoScore(c10::utils::str_error(problem));
    }
    answer();
  }

  /// `signals` is [2, T].
  double score(const at::Tensor& signals, int32_t rate, bool wide_band) {
    if (pid_ == 0) {
      start();
    }
    const std::array<int32_t, 3> header = {rate, wide_band ? 1 : 0,
                                           static_cast<int32_t>(signals.size(1))};
    send(header.data(), sizeof header);
    send(signals.const_data_ptr(), signals.nbytes());
    return answer();
  }

 private:
  void stop() {
    if (socket_ >= 0) {
      ::close(std::exchange(socket_, -1));
    }
    if (pid_ > 0) {
      ::kill(pid_, SIGKILL);
      ::waitpid(std::exchange(pid_, 0), nullptr, 0);
    }
  }

  /// A failure shows in the answer.
  void send(const void* data, std::size_t size) const {
    for (std::string_view rest(static_cast<const char*>(data), size); !rest.empty();) {
      const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) {
        return;
      }
      rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
    }
  }

  double answer() {
    std::string line;
    while (!line.ends_with('\n')) {
      char letter = 0;
      if (const ssize_t got = ::recv(socket_, &letter, 1, 0); got > 0) {
        line += letter;
      } else if (got == 0 || errno != EINTR) {
        stop();
        throw NoScore("the scorer's process ended");
      }
    }
    line.pop_back();
    double value = NAN;
    std::from_chars(line.data(), line.data() + line.size(), value);
    if (!std::isfinite(value)) {
      throw NoScore(line.substr(line.starts_with('!') ? 1 : 0));
    }
    return value;
  }

  std::string python_;
  pid_t pid_ = 0;
  int socket_ = -1;
};

Pesq::Pesq(const std::string& python, int64_t processes) {
  for (int64_t number = 0; number < processes; ++number) {
    idle_.push_back(workers_.emplace_back(std::make_unique<Worker>(python)).get());
  }
  idle_.back()->start();
}

Pesq::~Pesq() = default;

std::future<double> Pesq::score(const at::Tensor& clean, const at::Tensor& estimate, int64_t rate,
                                bool wide_band) {
  const int32_t scored_rate = rate == 8000 && !wide_band ? 8000 : 16000;
  const at::Tensor signals = resample(torch::stack({clean, estimate}), rate, scored_rate);
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [this] { return !idle_.empty(); });
  Worker* worker = idle_.back();
  idle_.pop_back();
  return std::async(std::launch::async, [this, worker, signals, scored_rate, wide_band] {
    const auto release = c10::make_scope_exit([&] {
      const std::scoped_lock held(mutex_);
      idle_.push_back(worker);
      freed_.notify_one();
    });
    return worker->score(signals, scored_rate, wide_band);
  });
}

}  // namespace speech

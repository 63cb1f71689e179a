#include "tools/trainer/rank_status.h"

#include <csignal>
#include <cstdlib>
#include <exception>
#include <initializer_list>

#include "tools/trainer/gpu_errors.h"

namespace trainer::cli {
namespace {

// A signal handler can reach nothing but globals.
RankStatus* current_status = nullptr;
std::terminate_handler usual_terminate = nullptr;
std::atomic<std::chrono::steady_clock::rep> first_asked_at = 0;
thread_local const char* thread_activity = "";
thread_local bool is_main_thread = false;

template <std::size_t kSize>
void copy_text(std::array<char, kSize>& target, std::string_view text) {
  target.at(text.copy(target.data(), kSize - 1)) = '\0';
}

void on_request(int signal) {
  if (signal == SIGUSR1) {
    current_status->interrupts.save = true;
  } else {
    current_status->interrupts.stop = signal;
  }
}

void on_request_without_supervisor(int signal) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  if (current_status->interrupts.stop == 0) {
    first_asked_at = now.count();
  }
  const std::chrono::steady_clock::duration since_first(now.count() - first_asked_at);
  const bool insists = signal == SIGINT && since_first > kSecondCtrlCAfter;
  if (insists || (signal != SIGUSR1 && !current_status->training)) {
    std::_Exit(kExitSignalBase + signal);
  }
  on_request(signal);
}

void on_crash(int signal) {
  // A loader thread has an activity of its own; LibTorch's threads work for the main one.
  if (*thread_activity != '\0') {
    copy_text(current_status->activity, thread_activity);
  }
  static_cast<void>(std::raise(signal));
}

/// After a fault on a GPU, every call to CUDA throws, even in a destructor or in NCCL's threads.
[[noreturn]] void on_terminate() {
  try {
    if (const std::exception_ptr exception = std::current_exception()) {
      std::rethrow_exception(exception);
    }
  } catch (const std::exception& error) {
    current_status->report_exception(
        fmt::format("{}{}{}", thread_activity, *thread_activity == '\0' ? "" : ": ", error.what()));
  } catch (...) {
    usual_terminate();
  }
  if (current_status->error.front() == '\0') {
    usual_terminate();
  }
  std::_Exit(kExitFailure);
}

void handle(std::initializer_list<int> signals, void (*handler)(int), unsigned flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  for (const int signal : signals) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    // nohup's choice stands, and so does a sanitizer's handler.
    const bool keep = signal == SIGHUP ? before.sa_handler == SIG_IGN
                                       : handler == on_crash && before.sa_handler != SIG_DFL;
    if (!keep) {
      sigaction(signal, &action, nullptr);
    }
  }
}

}  // namespace

void RankStatus::set_error(std::string_view message) { copy_text(error, message); }

void RankStatus::report_exception(const std::string& text) {
  if (const auto explained = explain_gpu_error(text, suspects);
      explained && error.front() == '\0') {
    set_error(*explained);
  }
}

void RankStatus::set_phase(Phase phase, bool active) {
  switch (phase) {
    case Phase::kPreparingData: preparing = active; break;
    case Phase::kWaitingForRanks:
      if (const bool was_active = waiting.exchange(active); was_active != active) {
        const auto now = std::chrono::steady_clock::now();
        const auto passed = now - waiting_since.exchange(now);
        waited = was_active ? waited.load() + passed : waited.load();
      }
      break;
    case Phase::kSaving: saving = active; break;
  }
}

const char* RankStatus::set_activity(const char* name) {
  if (is_main_thread) {
    copy_text(activity, name);
  }
  return std::exchange(thread_activity, name);
}

void RankStatus::handle_signals(bool has_supervisor) {
  current_status = this;
  is_main_thread = true;
  handle({SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU},
         has_supervisor ? on_request : on_request_without_supervisor, SA_RESTART);
  if (has_supervisor) {
    handle({SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}, on_crash, SA_RESETHAND);
    usual_terminate = std::set_terminate(on_terminate);
  }
}

}  // namespace trainer::cli

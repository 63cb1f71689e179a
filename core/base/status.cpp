#include "core/base/status.h"

#include <csignal>
#include <initializer_list>

namespace trainer::core {
namespace {

RankStatus unshared_status;
RankStatus* current_status = &unshared_status;
thread_local const char* thread_activity = "";
thread_local bool is_main_thread = false;

template <std::size_t kSize>
void copy_text(std::array<char, kSize>& target, std::string_view text) {
  target.at(text.copy(target.data(), kSize - 1)) = '\0';
}

void set_activity(const char* label) {
  thread_activity = label;
  if (is_main_thread) {
    copy_text(current_status->activity, label);
  }
}

void on_request(int signal) {
  if (signal == SIGUSR1) {
    current_status->save_signal = true;
  } else {
    current_status->stop_signal = signal;
  }
}

void on_crash(int signal) {
  // A loader thread has an activity of its own; LibTorch's threads work for the main one.
  if (*thread_activity != '\0') {
    copy_text(current_status->activity, thread_activity);
  }
  static_cast<void>(std::raise(signal));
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

RankStatus& own_status() { return *current_status; }

void adopt_status(RankStatus& status) {
  current_status = &status;
  is_main_thread = true;
  handle({SIGTERM, SIGINT, SIGHUP, SIGUSR1}, on_request, SA_RESTART);
  handle({SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}, on_crash, SA_RESETHAND);
}

Activity::Activity(const std::string& label) : previous_(thread_activity) {
  set_activity(label.c_str());
}

Activity::~Activity() { set_activity(previous_); }

}  // namespace trainer::core

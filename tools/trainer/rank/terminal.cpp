#include "tools/trainer/rank/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "core/config/expand_path.h"

namespace trainer::cli {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

/// A closed pipe or a lost terminal must not end a run, so failures are ignored.
void put(std::FILE* stream, std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
  static_cast<void>(std::fflush(stream));
}

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print_to_stderr(const std::string& text) {
  put(stderr, std::string(::isatty(STDERR_FILENO) == 1 ? kClearLine : "") + text);
}

void print(const std::string& text) {
  if (!(std::cout << text << std::flush) && errno != EPIPE) {
    fail("cannot write the output: {}", last_system_error());
  }
}

void print_warning(std::string_view message) {
  print_to_stderr(fmt::format("warning: {}\n", message));
}

void print_error(std::string_view message) {
  while (message.ends_with('\n')) {
    message.remove_suffix(1);
  }
  std::string text = "error: ";
  for (const char letter : message) {
    if (letter == Error::kSeparator.front()) {
      text += "\nerror: ";
    } else if (letter == '\n') {
      text += "\n       ";
    } else {
      text += letter;
    }
  }
  print_to_stderr(text + "\n");
}

Terminal::Terminal()
    : is_interactive_(::isatty(STDOUT_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

Terminal::~Terminal() {
  if (!status_.empty()) {
    put(stdout, kClearLine);
  }
}

void Terminal::write_around_status(std::FILE* stream, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  // The line may hold another rank's status, so it is cleared even if this one has none.
  if (is_interactive_) {
    put(stdout, kClearLine);
  }
  put(stream, std::string(text) + "\n");
  put(stdout, status_);
}

void Terminal::show_message(int rank, bool verbose, Log::Level level, std::string_view message) {
  using Level = Log::Level;
  if (level == Level::kDebug && verbose) {
    write_around_status(stdout, fmt::format("rank {}: {}", rank, message));
  } else if (level == Level::kInfo && rank == 0) {
    write_around_status(stdout, message);
  } else if ((level == Level::kWarning || level == Level::kSharedWarning) && rank == 0) {
    write_around_status(stderr, fmt::format("warning: {}", message));
  } else if (level == Level::kWarning) {
    write_around_status(stderr, fmt::format("warning: rank {}: {}", rank, message));
  }
}

void Terminal::set_status(std::string line) {
  if (is_interactive_) {
    const std::scoped_lock lock(mutex_);
    status_ = std::move(line);
    status_.resize(std::min(status_.size(), terminal_width() - 1));
    put(stdout, std::string(kClearLine) + status_);
  }
}

bool Throttle::ready() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) {
    return false;
  }
  next_ = now + interval_;
  return true;
}

}  // namespace trainer::cli

#include "core/report/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/config/paths.h"

namespace trainer::core {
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

Console::Console()
    : is_terminal_(::isatty(STDOUT_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

Console::~Console() {
  if (!status_.empty()) {
    put(stdout, kClearLine);
  }
}

void Console::write_around_status(std::FILE* stream, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  // The line may hold another rank's status, so it is cleared even if this one has none.
  if (is_terminal_) {
    put(stdout, kClearLine);
  }
  put(stream, std::string(text) + "\n");
  put(stdout, status_);
}

void Console::print(std::string_view line) { write_around_status(stdout, line); }
void Console::print_warning(std::string_view line) { write_around_status(stderr, line); }

void Console::set_status(std::string line) {
  if (is_terminal_) {
    const std::scoped_lock lock(mutex_);
    status_ = std::move(line);
    status_.resize(std::min(status_.size(), terminal_width() - 1));
    put(stdout, std::string(kClearLine) + status_);
  }
}

std::string ProgressLine::to_string(bool with_bar) const {
  constexpr std::size_t kBarWidth = 10;
  const double fraction =
      std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
  const std::string filled(static_cast<std::size_t>(fraction * kBarWidth), '=');
  const std::string rate = samples_per_second < 100 ? fmt::format("{:.3g}", samples_per_second)
                                                    : with_commas(std::llround(samples_per_second));
  return fmt::format("{} {} {}/{}  {}{} samples/s  {} left", title,
                     with_bar ? fmt::format("[{:<{}}]", filled, kBarWidth) : " step", done, total,
                     detail.empty() ? "" : detail + "  ", rate, as_duration(seconds_left));
}

bool Throttle::ready() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) {
    return false;
  }
  next_ = now + interval_;
  return true;
}

}  // namespace trainer::core

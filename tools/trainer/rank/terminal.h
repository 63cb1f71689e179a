#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "core/log/log.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Writes to standard output. Throws if that fails for any reason but a closed pipe.
void print(const std::string& text);

/// Writes to standard error, over any progress bar that a killed rank has left on the line.
void print_to_stderr(const std::string& text);

void print_warning(std::string_view message);

/// Prints "error: " and each problem in an Error's text, with its further lines indented.
void print_error(std::string_view message);

/// A rank's standard output, with one status line that stays below the messages. Off a terminal
/// there is no such line. Any thread may use it.
class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  bool is_interactive() const { return is_interactive_; }
  /// Shows what the user should see of a rank's log: rank 0's news, any rank's own warnings, and
  /// with `verbose` the debug messages too. Errors are for the supervisor to report.
  void show_message(int rank, bool verbose, Log::Level level, std::string_view message);
  /// Replaces the status line, cut to the terminal's width. An empty one removes it.
  void set_status(std::string line);

 private:
  void write_around_status(std::FILE* stream, std::string_view text);

  std::mutex mutex_;
  bool is_interactive_;
  std::string status_;
};

/// Lets something happen at most once in an interval.
class Throttle {
 public:
  explicit Throttle(std::chrono::milliseconds interval) : interval_(interval) {}
  bool ready();

 private:
  std::chrono::milliseconds interval_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace trainer::cli

#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace trainer::core {

/// Standard output, with one status line that stays below the messages. Off a terminal there is
/// no such line. Any thread may use it.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  bool is_terminal() const { return is_terminal_; }
  void print(std::string_view line);
  void print_warning(std::string_view line);
  /// Replaces the status line, cut to the terminal's width. An empty one removes it.
  void set_status(std::string line);

 private:
  void write_around_status(std::FILE* stream, std::string_view text);

  std::mutex mutex_;
  bool is_terminal_;
  std::string status_;
};

/// "epoch 1/3 [=====>      ]  45%  211/469  loss 0.412  5,130 samples/s  0:07 left"
struct ProgressLine {
  std::string title;
  std::int64_t done = 0;
  std::int64_t total = 1;
  std::string detail;
  double samples_per_second = 0;
  double seconds_left = 0;

  std::string to_string(bool with_bar) const;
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

}  // namespace trainer::core

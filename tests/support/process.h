#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

namespace trainer::test {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Outcome {
  /// The exit status, or minus the signal that ended the process.
  int status = 0;
  std::string out;
  std::string err;
  double seconds = 0;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// A program started in the working directory, with its output kept. It is killed with the test.
class Process {
 public:
  /// `command` is given to env(1), so it can start with NAME=VALUE or -u NAME.
  explicit Process(const Words& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::vector<pid_t> children() const;
  Outcome wait();

 private:
  pid_t pid_ = -1;
  int out_;
  int err_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

bool is_running(pid_t pid);

/// Whether `condition` comes true in time.
bool eventually(const std::function<bool()>& condition,
                std::chrono::seconds limit = std::chrono::seconds(60));

}  // namespace trainer::test

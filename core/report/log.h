#pragma once

#include <memory>
#include <string_view>

#include "core/base/file.h"
#include "core/report/console.h"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's name
}

namespace trainer::core {

/// One rank's messages: all go to its log file, and those that matter to the terminal too.
/// Any thread may use it.
class Log {
 public:
  /// With an empty `file`, nothing is kept.
  Log(int rank, const fs::path& file, bool verbose);

  /// Shown with -v.
  void debug(std::string_view message);
  /// Shown by rank 0.
  void info(std::string_view message);
  /// Shown by every rank.
  void warn(std::string_view message);
  /// A warning that all ranks reach together, shown once.
  void warn_once(std::string_view message);
  /// Not shown, since the launcher reports the first error of all ranks.
  void error(std::string_view message);

  Console& console() { return console_; }

 private:
  int rank_;
  bool verbose_;
  std::shared_ptr<spdlog::logger> file_;
  Console console_;
};

}  // namespace trainer::core

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "core/base/file.h"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's name
}

namespace trainer::core {

/// One rank's messages. Each goes to the rank's log file, and to a listener that may show it.
/// Any thread may use it.
class Log {
 public:
  enum class Level : std::uint8_t { kDebug, kInfo, kWarning, kSharedWarning, kError };
  using Listener = std::function<void(Level level, std::string_view message)>;

  /// With an empty `file`, no file is written.
  explicit Log(const fs::path& file = {}, Listener listener = {});

  void debug(std::string_view message) { write(Level::kDebug, message); }
  void info(std::string_view message) { write(Level::kInfo, message); }
  void warn(std::string_view message) { write(Level::kWarning, message); }
  /// For a warning that all ranks reach together, so that the user needs to see it only once.
  void warn_once(std::string_view message) { write(Level::kSharedWarning, message); }
  void error(std::string_view message) { write(Level::kError, message); }

 private:
  void write(Level level, std::string_view message);

  std::shared_ptr<spdlog::logger> file_;
  Listener listener_;
};

}  // namespace trainer::core

#pragma once

#include <fmt/ranges.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace trainer::host {

/// One or more problems, each worded for the user: what went wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  /// Stands between the problems in `what()`, since each of them can have several lines.
  static constexpr std::string_view kSeparator = "\x1e";

  explicit Error(const std::string& message) : std::runtime_error(message) {}
  explicit Error(const std::vector<std::string>& messages)
      : Error(fmt::to_string(fmt::join(messages, kSeparator))) {}
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// The C library's description of `errno`.
inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace trainer::host

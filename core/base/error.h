#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace trainer::core {

constexpr int kExitDone = 0;
constexpr int kExitFailure = 1;
constexpr int kExitMistake = 2;
constexpr int kExitSignalBase = 128;

/// One or more problems, each worded for the user: what, where, and what to do.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
  explicit Error(const std::vector<std::string>& messages);
};

/// An Error that all ranks throw together.
class SharedError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// The C library's words for `errno`.
std::string last_system_error();

/// "error: " before each problem in an Error's text, with its further lines indented.
std::string format_error(std::string_view message);

}  // namespace trainer::core

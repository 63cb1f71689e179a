#include "core/base/error.h"

#include <fmt/ranges.h>

#include <cerrno>
#include <system_error>

namespace trainer::core {
namespace {

// ASCII's record separator: it parts an Error's problems, each of which can have several lines.
constexpr char kSeparator = '\x1e';

}  // namespace

Error::Error(const std::vector<std::string>& messages)
    : std::runtime_error(fmt::to_string(fmt::join(messages, std::string(1, kSeparator)))) {}

std::string last_system_error() { return std::generic_category().message(errno); }

std::string format_error(std::string_view message) {
  while (message.ends_with('\n')) {
    message.remove_suffix(1);
  }
  std::string text = "error: ";
  for (const char letter : message) {
    if (letter == kSeparator) {
      text += "\nerror: ";
    } else if (letter == '\n') {
      text += "\n       ";
    } else {
      text += letter;
    }
  }
  return text + "\n";
}

}  // namespace trainer::core

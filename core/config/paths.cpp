#include "core/config/paths.h"

#include <cctype>
#include <cstdlib>

#include "core/base/error.h"

namespace trainer::core {
namespace {

constexpr int kMaxNestedDefaults = 16;

std::string required_variable(const std::string& name) {
  if (const auto value = environment_variable(name)) {
    return *value;
  }
  fail("the environment variable {0} is not set; set it, or write ${{{0}:-default}}", name);
}

std::size_t name_length(std::string_view text) {
  std::size_t length = 0;
  for (const unsigned char letter : text) {
    if (letter != '_' && std::isalpha(letter) == 0 && (length == 0 || std::isdigit(letter) == 0)) {
      break;
    }
    ++length;
  }
  return length;
}

std::size_t closing_brace(std::string_view text) {
  int open = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{') {
      ++open;
    } else if (text[at] == '}' && --open == 0) {
      return at;
    }
  }
  fail("a ${{ has no closing }}; write $$ for a plain $");
}

std::string expand(std::string_view path, int depth);

std::string expand_braces(std::string_view inside, int depth) {
  const std::string name(inside.substr(0, name_length(inside)));
  const std::string_view rest = inside.substr(name.size());
  if (name.empty() || (!rest.empty() && !rest.starts_with(":-")) || depth > kMaxNestedDefaults) {
    fail("cannot expand ${{{}}}; write ${{NAME}} or ${{NAME:-default}}", inside);
  }
  if (rest.empty()) {
    return required_variable(name);
  }
  const std::string value = environment_variable(name).value_or("");
  return value.empty() ? expand(rest.substr(2), depth + 1) : value;
}

std::string expand(std::string_view path, int depth) {
  std::string result;
  if (path == "~" || path.starts_with("~/")) {
    result = required_variable("HOME");
    path.remove_prefix(1);
  } else if (path.starts_with('~')) {
    fail("~user is not supported; write that user's folder out, or ./~ for a plain ~");
  }
  while (!path.empty()) {
    std::size_t used = 1;
    if (path.starts_with("${")) {
      used = closing_brace(path) + 1;
      result += expand_braces(path.substr(2, used - 3), depth);
    } else if (path.front() == '$' && name_length(path.substr(1)) > 0) {
      used += name_length(path.substr(1));
      result += required_variable(std::string(path.substr(1, used - 1)));
    } else {
      used = path.starts_with("$$") ? 2 : 1;
      result += path.front();
    }
    path.remove_prefix(used);
  }
  return result;
}

}  // namespace

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::string expand_path(std::string_view path) {
  if (path.find('\0') != std::string_view::npos) {
    fail("a path cannot hold a zero byte");
  }
  return expand(path, 0);
}

}  // namespace trainer::core

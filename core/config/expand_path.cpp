#include "core/config/expand_path.h"

#include <cctype>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/install.h"

namespace trainer::core {
namespace {

constexpr int kMaxNestedDefaults = 16;

using detail::Origin;

std::optional<std::string> variable(const std::string& name, const Origin& origin) {
  if (name == "THIS_DIR" && origin.line > 0) {
    std::error_code ignored;
    return fs::weakly_canonical(origin.source, ignored).parent_path().string();
  }
  return name == "TRAINER_CONFIGS" ? shipped("configs").string() : environment_variable(name);
}

std::string required_variable(const std::string& name, const Origin& origin) {
  if (const auto value = variable(name, origin)) {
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

std::string expand(std::string_view path, const Origin& origin, int depth);

std::string expand_braces(std::string_view inside, const Origin& origin, int depth) {
  const std::string name(inside.substr(0, name_length(inside)));
  const std::string_view rest = inside.substr(name.size());
  if (name.empty() || (!rest.empty() && !rest.starts_with(":-")) || depth > kMaxNestedDefaults) {
    fail("cannot expand ${{{}}}; write ${{NAME}} or ${{NAME:-default}}", inside);
  }
  if (rest.empty()) {
    return required_variable(name, origin);
  }
  const std::string value = variable(name, origin).value_or("");
  return value.empty() ? expand(rest.substr(2), origin, depth + 1) : value;
}

std::string expand(std::string_view path, const Origin& origin, int depth) {
  std::string result;
  if (path == "~" || path.starts_with("~/")) {
    result = required_variable("HOME", origin);
    path.remove_prefix(1);
  } else if (path.starts_with('~')) {
    fail("~user is not supported; write that user's folder out, or ./~ for a plain ~");
  }
  while (!path.empty()) {
    std::size_t used = 1;
    if (path.starts_with("${")) {
      used = closing_brace(path) + 1;
      result += expand_braces(path.substr(2, used - 3), origin, depth);
    } else if (path.front() == '$' && name_length(path.substr(1)) > 0) {
      used += name_length(path.substr(1));
      result += required_variable(std::string(path.substr(1, used - 1)), origin);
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

std::string expand_path(std::string_view path, const Origin& origin) {
  if (path.find('\0') != std::string_view::npos) {
    fail("a path cannot hold a zero byte");
  }
  return expand(path, origin, 0);
}

}  // namespace trainer::core

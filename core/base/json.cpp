#include "core/base/json.h"

#include "core/base/error.h"

namespace trainer::core {

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

nlohmann::json parse_object(std::string_view text) {
  int depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      at += letter == '\\' ? 1 : 0;
      in_string = letter != '"';
      continue;
    }
    in_string = letter == '"';
    depth += letter == '{' || letter == '[' ? 1 : 0;
    depth -= letter == '}' || letter == ']' ? 1 : 0;
    values += letter == ',' || letter == '{' || letter == '[' ? 1 : 0;
    if (depth > kMaxJsonDepth || values > kMaxJsonValues) {
      fail("its JSON is past the limits of {} levels and {} values", kMaxJsonDepth, kMaxJsonValues);
    }
  }
  auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) {
    fail("its JSON does not parse");
  }
  return json;
}

}  // namespace trainer::core

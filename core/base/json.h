#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace trainer::core {

using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 16;
constexpr std::size_t kMaxJsonValues = 2'000'000;

/// Paths and plugins' messages need not be UTF-8, and must not stop a file from being written.
std::string dump(const Json& json, int indent = -1);

/// Parses a file's text. Throws an Error if it is no JSON object, or past the limits above. The
/// result has sorted keys, since building an ordered object takes quadratic time.
nlohmann::json parse_object(std::string_view text);

}  // namespace trainer::core

#pragma once

#include <string>
#include <string_view>

#include "core/base/json.h"
#include "sdk/host/value.h"

namespace trainer::core {

using detail::Origin;
using detail::Value;

Value make_string(std::string text, Origin origin = {});

/// The value at a dotted path of plain keys, or null.
const Value* find_path(const Value& root, std::string_view path);

/// `parent.key`, with the key quoted if TOML needs that.
std::string join_path(std::string_view parent, std::string_view key);

/// "base.toml:7", or the flag that set the value.
std::string to_string(const Origin& origin);

Json to_json(const Value& value);

/// One value as it would stand after `key = `.
std::string to_inline_toml(const Value& value);

/// A whole file, with keys in their order. toml++ would sort them.
std::string to_toml(const Value& root);

}  // namespace trainer::core

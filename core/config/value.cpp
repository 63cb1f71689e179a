#include "core/config/value.h"

#include <fmt/ranges.h>

#include <cctype>

#include "core/base/text.h"

namespace trainer::core {
namespace {

std::string in_quotes(std::string_view text, bool protect_dollars = false) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') {
      result += {'\\', letter};
    } else if (letter == '\n') {
      result += "\\n";
    } else if (code < 0x20 || code == 0x7f) {
      result += fmt::format("\\u{:04X}", code);
    } else if (letter == '$' && protect_dollars) {
      result += "$$";
    } else {
      result += letter;
    }
  }
  return result + "\"";
}

void write_table(const Value& table, const std::string& path, std::string& out) {
  const bool only_tables =
      !table.items.empty() && std::ranges::all_of(table.items, &Value::is_table);
  if (!path.empty() && !only_tables) {
    out += fmt::format("{}[{}]\n", out.empty() ? "" : "\n", path);
  }
  for (const Value& item : table.items) {
    if (!item.is_table()) {
      out += fmt::format("{} = {}\n", join_path("", item.key), to_inline_toml(item));
    }
  }
  for (const Value& item : table.items) {
    if (item.is_table()) {
      write_table(item, join_path(path, item.key), out);
    }
  }
}

}  // namespace

Value make_string(std::string text, Origin origin) {
  Value value;
  value.is = Value::Is::kString;
  value.text = std::move(text);
  value.origin = std::move(origin);
  return value;
}

const Value* find_path(const Value& root, std::string_view path) {
  const Value* value = &root;
  for (const std::string& key : split(path, '.')) {
    value = value == nullptr ? nullptr : value->find(key);
  }
  return value;
}

std::string join_path(std::string_view parent, std::string_view key) {
  const bool bare = !key.empty() && std::ranges::all_of(key, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".",
                     bare ? std::string(key) : in_quotes(key));
}

std::string to_string(const Origin& origin) {
  return origin.line > 0 ? fmt::format("{}:{}", origin.source, origin.line) : origin.source;
}

Json to_json(const Value& value) {
  switch (value.is) {
    case Value::Is::kBool: return value.boolean;
    case Value::Is::kInteger: return value.integer;
    case Value::Is::kReal:
      // JSON has no number for these.
      return std::isfinite(value.real) ? Json(value.real) : Json(to_inline_toml(value));
    case Value::Is::kString: return value.text;
    case Value::Is::kList:
    case Value::Is::kTable: break;
  }
  Json json = value.is_table() ? Json::object() : Json::array();
  for (const Value& item : value.items) {
    if (value.is_table()) {
      json[item.key] = to_json(item);
    } else {
      json.push_back(to_json(item));
    }
  }
  return json;
}

std::string to_inline_toml(const Value& value) {
  switch (value.is) {
    case Value::Is::kBool: return fmt::to_string(value.boolean);
    case Value::Is::kInteger: return fmt::to_string(value.integer);
    case Value::Is::kReal: {
      const std::string text = fmt::to_string(value.real);
      return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    case Value::Is::kString: return in_quotes(value.text, value.expanded);
    case Value::Is::kList:
    case Value::Is::kTable: break;
  }
  std::vector<std::string> parts;
  parts.reserve(value.items.size());
  for (const Value& item : value.items) {
    parts.push_back((value.is_table() ? join_path("", item.key) + " = " : "") +
                    to_inline_toml(item));
  }
  if (!value.is_table()) {
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }
  return parts.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(parts, ", "));
}

std::string to_toml(const Value& root) {
  std::string out;
  write_table(root, "", out);
  return out;
}

}  // namespace trainer::core

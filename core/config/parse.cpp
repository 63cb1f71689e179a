#include "core/config/parse.h"

#include <sstream>

#include "core/base/error.h"
#include "core/config/toml_library.h"

namespace trainer::core {
namespace {

/// Where the string that opens at `start` ends.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  const char quote = text[start];
  const std::size_t width = text.substr(start, 3) == std::string(3, quote) ? 3 : 1;
  const std::string closer(width, quote);
  std::size_t at = start + width;
  while (at < text.size() && text.substr(at, width) != closer) {
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  }
  at += width;
  while (width == 3 && at < text.size() && text[at] == quote) {
    ++at;
  }
  return std::min(at, text.size());
}

/// toml++ bounds nested values but not dotted keys, and a long one overflows its stack.
void refuse_deep_keys(std::string_view text, const std::string& source) {
  int dots = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') {
      at = end_of_string(text, at);
    } else if (letter == '#') {
      at = text.find('\n', at);
    } else {
      dots = letter == '\n' || letter == ',' || letter == '=' ? 0 : dots + (letter == '.' ? 1 : 0);
      if (dots > kMaxConfigDepth) {
        fail("{}:{}: keys are nested more than {} deep", source,
             std::ranges::count(text.substr(0, at), '\n') + 1, kMaxConfigDepth);
      }
      ++at;
    }
  }
}

void refuse_other_encodings(std::string_view text, const std::string& source) {
  // Without a byte-order mark, UTF-16 shows by the zero byte beside each ASCII letter.
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    fail(
        "{}:1: the file is UTF-16, and TOML is UTF-8\nsave it as UTF-8, or convert it with: "
        "iconv -f UTF-16 -t UTF-8",
        source);
  }
}

std::string_view line_of(std::string_view text, std::size_t number) {
  for (; number > 1; --number) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return text.substr(0, text.find('\n'));
}

std::string remedy_for(std::string_view problem, std::string_view line) {
  const auto has = [&](std::string_view part) { return problem.find(part) != std::string::npos; };
  if (has("utf-8")) {
    return "save the file as UTF-8";
  }
  if (line.find("\xc2\xa0") != std::string_view::npos) {
    return "the line has a no-break space, as text copied from a page often does; use a plain one";
  }
  if (const std::size_t at = line.find('\r');
      at != std::string_view::npos && at + 1 < line.size()) {
    return "the lines end in a carriage return alone; save the file with LF or CRLF";
  }
  if (has("escape sequence")) {
    return "a backslash needs 'single quotes' around its string";
  }
  if (has("redefine")) {
    return "a file sets each key and each [table] once; remove one of the two";
  }
  return "a line is [table] or key = value; strings need straight \"quotes\", and true and false "
         "are lower case";
}

Value convert(const toml::node& node, Origin origin, int depth);

void convert_table(const toml::table& table, Value& value, int depth) {
  if (table.size() > kMaxKeysPerTable) {
    fail("{}: a table has more than {} keys", to_string(value.origin), kMaxKeysPerTable);
  }
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, item] : table) {
    entries.emplace_back(&key, &item);
  }
  std::ranges::stable_sort(entries, [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  for (const auto& [key, item] : entries) {
    value.items.push_back(convert(*item, value.origin, depth + 1));
    value.items.back().key = key->str();
  }
}

Value convert(const toml::node& node, Origin origin, int depth) {
  if (origin.line > 0 && node.source().begin.line > 0) {
    origin.line = static_cast<int>(node.source().begin.line);
  }
  if (depth > kMaxConfigDepth) {
    fail("{}: values are nested more than {} deep", to_string(origin), kMaxConfigDepth);
  }
  Value value;
  value.origin = std::move(origin);
  if (const auto* table = node.as_table()) {
    convert_table(*table, value, depth);
  } else if (const auto* list = node.as_array()) {
    detail::make_list(value);
    for (const toml::node& item : *list) {
      value.items.push_back(convert(item, value.origin, depth + 1));
    }
  } else if (const auto* boolean = node.as_boolean()) {
    detail::write(value, boolean->get());
  } else if (const auto* integer = node.as_integer()) {
    detail::write(value, integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    detail::write(value, real->get());
  } else if (const auto* text = node.as_string()) {
    detail::write(value, text->get());
  } else {
    std::ostringstream date;
    date << toml::node_view(node);
    detail::write(value, date.str());
  }
  return value;
}

std::optional<Value> try_parse(const std::string& text, const Origin& origin) {
  refuse_deep_keys(text, "--set");
  try {
    return convert(toml::parse(text), origin, 0);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

Value parse_override_value(const std::string& text, const Origin& origin) {
  if (!try_parse("v = " + to_inline_toml(make_string(text)), origin)) {
    fail("{}: the value is not UTF-8", origin.source);
  }
  auto parsed = try_parse("v = " + text, origin);
  // A line break and a second key make it text, never a second setting.
  if (!parsed || parsed->items.size() != 1) {
    return make_string(text, origin);
  }
  Value value = std::move(parsed->items.front());
  if (value.is != Value::Is::kString) {
    value.text = text;
  }
  return value;
}

}  // namespace

Value parse_toml(std::string_view text, const std::string& source) {
  refuse_other_encodings(text, source);
  refuse_deep_keys(text, source);
  try {
    return convert(toml::parse(text), {.source = source, .line = 1}, 0);
  } catch (const toml::parse_error& error) {
    fail("{}:{}: {}\n{}", source, error.source().begin.line, error.description(),
         remedy_for(error.description(), line_of(text, error.source().begin.line)));
  }
}

Value parse_override(const std::string& assignment) {
  const Origin origin{.source = "--set " + assignment};
  const std::size_t equals = assignment.find('=');
  const std::string key = assignment.substr(0, equals);
  auto root = key.find_first_of("\n#") == std::string::npos ? try_parse(key + " = 0", origin)
                                                            : std::nullopt;
  if (equals == std::string::npos || !root) {
    fail("{}: expected KEY=VALUE, such as --set trainer.train.epochs=3{}", origin.source,
         key.ends_with(']') ? "; a list is set as a whole" : "");
  }
  Value* table = &*root;
  while (table->items.front().is_table()) {
    table = &table->items.front();
  }
  table->set(table->items.front().key, parse_override_value(assignment.substr(equals + 1), origin));
  return std::move(*root);
}

}  // namespace trainer::core

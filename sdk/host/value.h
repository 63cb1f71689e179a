#pragma once

// sdk/host is the SDK's private side, shared with the core alone. It can change in any release.

#include <trainer/args.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainer::detail {

/// Where a value was written: a line of a file, or with line 0 a flag such as "--set a=1".
struct Origin {
  std::string source;
  int line = 0;
  bool inherited = false;
  /// Files and flags are numbered as they are applied, so of two values the higher is the later.
  int layer = 0;
};

/// A node of a config. A table keeps its keys in the order written.
struct Value {
  enum class Is : std::uint8_t { kBool, kInteger, kReal, kString, kList, kTable };

  Is is = Is::kTable;
  bool boolean = false;
  std::int64_t integer = 0;
  double real = 0;
  /// A string; or for another value from the command line, the way it was typed.
  std::string text;
  /// The string is a path that has been expanded, so its `$` signs are plain characters.
  bool expanded = false;
  /// Set if the string is a hub name. Components read `hub_folder`, once the files are there.
  std::optional<HubFiles> hub_files;
  std::string hub_folder;
  /// The table said `inherit = false`.
  bool dropped_inherited = false;
  /// The config does not give this key, so it has its declared default.
  bool is_default = false;
  std::vector<Value> items;
  /// This value's key in its table.
  std::string key;
  /// The dotted path from the top. Only checked components have it.
  std::string location;
  Origin origin;

  bool is_table() const { return is == Is::kTable; }

  const Value* find(std::string_view wanted) const {
    const auto found = std::ranges::find(items, wanted, &Value::key);
    return is_table() && found != items.end() ? &*found : nullptr;
  }
  Value* find(std::string_view wanted) {
    const auto found = std::ranges::find(items, wanted, &Value::key);
    return is_table() && found != items.end() ? &*found : nullptr;
  }
  Value& set(std::string name, Value value) {
    Value* slot = find(name);
    value.key = std::move(name);
    return slot != nullptr ? (*slot = std::move(value)) : items.emplace_back(std::move(value));
  }
  void erase(std::string_view unwanted) {
    std::erase_if(items, [&](const Value& item) { return item.key == unwanted; });
  }
};

}  // namespace trainer::detail

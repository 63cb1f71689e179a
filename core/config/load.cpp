#include "core/config/load.h"

#include <fmt/ranges.h>

#include "core/base/error.h"
#include "core/config/parse.h"
#include "core/config/paths.h"

namespace trainer::core {
namespace {

constexpr std::string_view kInherit = "inherit";

void mark_inherited(Value& value) {
  value.origin.inherited = true;
  for (Value& item : value.items) {
    mark_inherited(item);
  }
}

bool drops_inherited(const Value& table) {
  const Value* flag = table.find(kInherit);
  if (flag != nullptr && flag->is != Value::Is::kBool) {
    fail(
        "{}: inside a table, inherit can only be false\nto inherit from a file, put the line at "
        "the top, before the first [table]",
        to_string(flag->origin));
  }
  return flag != nullptr && !flag->boolean;
}

/// Like merge, but keeps `inherit = false`, which must not undo the flags before it. Only a whole
/// table that says so does that.
void combine(Value& all, const Value& one) {
  for (const Value& item : one.items) {
    Value* existing = all.find(item.key);
    const bool replaces = !item.is_table() || (item.items.size() > 1 && drops_inherited(item));
    if (existing != nullptr && existing->is_table() && !replaces) {
      combine(*existing, item);
    } else {
      all.set(item.key, item);
    }
  }
}

fs::path locate_parent(const Value& name, const fs::path& child) {
  if (name.is != Value::Is::kString || name.text.empty()) {
    fail("{}: inherit takes a file name or a list of them, such as \"../common/base.toml\"",
         to_string(name.origin));
  }
  fs::path parent;
  try {
    parent = expand_path(name.text);
  } catch (const Error& error) {
    fail("{}: {}", to_string(name.origin), error.what());
  }
  const fs::path beside = child.parent_path() / parent;
  for (const fs::path& candidate : {beside, parent}) {
    std::error_code ignored;
    if (fs::exists(candidate, ignored)) {
      return candidate;
    }
  }
  fail(
      "{}: cannot find \"{}\" to inherit from\nit is looked for beside this file, as {}, then in "
      "the working directory",
      to_string(name.origin), name.text, beside.string());
}

class Loader {
 public:
  /// Applies `file`'s parents in order, then the file itself.
  void apply(const fs::path& file) {
    const std::string text = read_file(file, kMaxConfigBytes);
    bytes_ += text.size();
    if (++files_ > kMaxInheritedFiles || bytes_ > kMaxConfigBytes) {
      fail("{}: a config and all that it inherits are limited to {} files and {} MiB",
           file.string(), kMaxInheritedFiles, kMaxConfigBytes >> 20U);
    }
    Value layer = parse_toml(text, display_name(file));
    if (!chain_.empty()) {
      mark_inherited(layer);
    }
    if (const Value* parents = layer.find(kInherit)) {
      chain_.push_back(file);
      apply_parents(*parents, file);
      chain_.pop_back();
      layer.erase(kInherit);
    }
    merge(merged_, layer);
  }

  Value take() { return std::move(merged_); }

 private:
  /// Without the "train/../" of inheritance, unless a link makes that another file.
  static std::string display_name(const fs::path& file) {
    std::error_code ignored;
    const fs::path normal = file.lexically_normal();
    return (fs::equivalent(file, normal, ignored) ? normal : file).string();
  }

  void apply_parents(const Value& parents, const fs::path& child) {
    if (detail::is_none(parents)) {
      return;
    }
    for (const Value& name :
         parents.is == Value::Is::kList ? parents.items : std::vector{parents}) {
      const fs::path parent = locate_parent(name, child);
      refuse_cycle(parent, name.origin);
      apply(parent);
    }
  }

  void refuse_cycle(const fs::path& parent, const Origin& origin) const {
    std::vector<std::string> cycle;
    for (const fs::path& file : chain_) {
      std::error_code ignored;
      if (!cycle.empty() || fs::equivalent(file, parent, ignored)) {
        cycle.push_back(display_name(file));
      }
    }
    if (!cycle.empty()) {
      fail("{}: inherit goes round in a cycle: {} -> {}\nremove one of these inherit lines",
           to_string(origin), fmt::join(cycle, " -> "), display_name(parent));
    }
  }

  Value merged_;
  std::vector<fs::path> chain_;
  int files_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void merge(Value& base, const Value& layer) {
  if (drops_inherited(layer)) {
    base.items.clear();
  }
  base.origin = layer.origin;
  for (const Value& item : layer.items) {
    if (item.key == kInherit) {
      continue;
    }
    if (!item.is_table()) {
      base.set(item.key, item);
      continue;
    }
    Value* existing = base.find(item.key);
    merge(existing != nullptr && existing->is_table() ? *existing : base.set(item.key, {}), item);
  }
  if (base.items.size() > kMaxKeysPerTable) {
    fail("{}: a table has more than {} keys", to_string(layer.origin), kMaxKeysPerTable);
  }
}

Value load_config(const fs::path& file, const std::vector<std::string>& overrides) {
  Loader loader;
  loader.apply(file);
  Value config = loader.take();

  Value flags;
  flags.origin = config.origin;
  for (const std::string& assignment : overrides) {
    combine(flags, parse_override(assignment));
  }
  if (const Value* inherit = flags.find(kInherit)) {
    fail("{}: only a file can inherit; write one that lists both parents",
         to_string(inherit->origin));
  }
  merge(config, flags);
  return config;
}

}  // namespace trainer::core

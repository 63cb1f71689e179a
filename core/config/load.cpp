#include "core/config/load.h"

#include <fmt/ranges.h>

#include <set>

#include "core/base/error.h"
#include "core/config/expand_path.h"
#include "core/config/parse.h"

namespace trainer::core {
namespace {

constexpr std::string_view kInherit = "inherit";

void mark_layer(Value& value, int layer, bool inherited) {
  value.origin.layer = layer;
  value.origin.inherited = inherited;
  for (Value& item : value.items) {
    mark_layer(item, layer, inherited);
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
      const bool was_removed = existing != nullptr && detail::is_none(*existing);
      Value& added = all.set(item.key, item);
      if (was_removed && added.is_table()) {
        detail::write(added.set(std::string(kInherit), {}), false);
      }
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
    parent = expand_path(name.text, name.origin);
  } catch (const Error& error) {
    fail("{}: {}", to_string(name.origin), error.what());
  }
  fs::path beside = child.parent_path() / parent;
  std::error_code ignored;
  const fs::path beside_target = fs::canonical(child, ignored).parent_path() / parent;
  for (const fs::path& candidate : {beside, beside_target, parent}) {
    if (fs::exists(candidate, ignored) && !fs::equivalent(candidate, child, ignored)) {
      return candidate;
    }
  }
  if (fs::exists(beside, ignored)) {
    return beside;  // The file names itself, which is then reported as a cycle.
  }
  fail(
      "{}: cannot find \"{}\" to inherit from\nit is looked for beside this file, as {}, then in "
      "the working directory",
      to_string(name.origin), name.text, beside.string());
}

class ConfigLoader {
 public:
  /// Applies `file`'s parents in order, then the file itself.
  void apply(const fs::path& file) { apply(file, read_file(file, kMaxConfigBytes)); }

  void apply(const fs::path& file, const std::string& text) {
    bytes_ += text.size();
    if (++files_ > kMaxInheritedFiles || bytes_ > kMaxConfigBytes) {
      fail("{}: a config and all that it inherits are limited to {} files and {} MiB",
           file.string(), kMaxInheritedFiles, kMaxConfigBytes >> 20U);
    }
    Value layer = parse_toml(text, display_name(file));
    if (const Value* parents = layer.find(kInherit)) {
      chain_.push_back(file);
      apply_parents(*parents, file);
      chain_.pop_back();
      layer.erase(kInherit);
    }
    applied_.insert(identity(file));
    mark_layer(layer, static_cast<int>(applied_.size()), !chain_.empty());
    merge(merged_, layer);
  }

  Value take() { return std::move(merged_); }

 private:
  static fs::path identity(const fs::path& file) {
    std::error_code ignored;
    const fs::path real = fs::canonical(file, ignored);
    return real.empty() ? file : real;
  }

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
      // Applied again, a shared ancestor would undo what an earlier parent has changed.
      if (!applied_.contains(identity(parent))) {
        apply(parent);
      }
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
  std::set<fs::path> applied_;
  int files_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void merge(Value& base, const Value& layer) {
  if (drops_inherited(layer)) {
    base.items.clear();
    base.dropped_inherited = true;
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
  return load_config(file, read_file(file, kMaxConfigBytes), overrides);
}

Value load_config(const fs::path& file, const std::string& text,
                  const std::vector<std::string>& overrides) {
  ConfigLoader loader;
  loader.apply(file, text);
  Value config = loader.take();

  Value flags;
  flags.origin = config.origin;
  for (int layer = config.origin.layer; const std::string& assignment : overrides) {
    Value flag = parse_override(assignment);
    mark_layer(flag, ++layer, false);
    combine(flags, flag);
  }
  if (const Value* inherit = flags.find(kInherit)) {
    fail("{}: only a file can inherit; write one that lists both parents",
         to_string(inherit->origin));
  }
  merge(config, flags);
  return config;
}

}  // namespace trainer::core

#include "core/config/compare.h"

#include <fmt/format.h>
#include <fnmatch.h>

namespace trainer::core {
namespace {

bool holds_paths(const Value& value) {
  return value.expanded || std::ranges::any_of(value.items, holds_paths);
}

/// A key that an earlier release did not have changes nothing at its default. A resume sets
/// `list_as_in_1_0` by itself, for the same end.
bool keeps_old_behavior(const std::string& path, const Value& value) {
  return value.is_default || matches(path, {"*.list_as_in_1_0"});
}

void find_changes(const Value* saved, const Value* current, const std::string& path,
                  ConfigChanges& changes) {
  const bool in_both = saved != nullptr && current != nullptr;
  if (in_both && saved->is_table() && current->is_table()) {
    for (const Value& item : current->items) {
      find_changes(saved->find(item.key), &item, join_path(path, item.key), changes);
    }
    for (const Value& item : saved->items) {
      if (current->find(item.key) == nullptr) {
        find_changes(&item, nullptr, join_path(path, item.key), changes);
      }
    }
    return;
  }
  const std::string before = saved == nullptr ? "absent" : to_inline_toml(*saved);
  const std::string now = current == nullptr ? "absent" : to_inline_toml(*current);
  if (before == now ||
      (saved == nullptr && current != nullptr && keeps_old_behavior(path, *current))) {
    return;
  }
  // Files may move, and a newer plugin may have an argument that the saved config lacks.
  const bool defines_run =
      in_both && !holds_paths(*current) &&
      matches(path,
              {"model", "model.*", "models.*", "optimizer", "optimizer.path", "optimizer.models",
               "optimizers.*.path", "optimizers.*.models", "trainer.path", "train_dataset.path",
               "train_dataset.dataloader.shuffle", "train_dataset.sampler*", "meta.seed"});
  (defines_run ? changes.refused : changes.allowed)
      .push_back(fmt::format("{} was {}, and is now {}", path, before, now));
  if (in_both ? !holds_paths(*current) : (saved != nullptr ? saved : current)->is_table()) {
    changes.keys.push_back(path);
  }
}

}  // namespace

bool ConfigChanges::touch(const std::vector<std::string>& patterns) const {
  return std::ranges::any_of(keys, [&](const std::string& key) { return matches(key, patterns); });
}

bool matches(const std::string& key, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), key.c_str(), 0) == 0;
  });
}

ConfigChanges compare_configs(const Value& saved, const Value& current) {
  ConfigChanges changes;
  find_changes(&saved, &current, "", changes);
  return changes;
}

}  // namespace trainer::core

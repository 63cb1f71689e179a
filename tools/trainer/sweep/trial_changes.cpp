#include "tools/trainer/sweep/trial_changes.h"

#include "core/base/file.h"
#include "core/config/compare.h"
#include "core/config/hub_name.h"
#include "tools/trainer/launch/hub_files.h"

namespace trainer::cli {
namespace {

bool is_harmless(const std::string& key) {
  return matches(key, {"trainer.train.max_seconds", "trainer.train.log_interval",
                       "trainer.train.*_checkpoint*", "trainer.train.on_non_finite",
                       "*.dataloader.num_workers", "*.cache_dir", "meta.description",
                       "meta.timeout", "meta.save_dir", "meta.plugin_path", "requires.*"});
}

bool is_tracker(const Value* component) {
  const Value* path = component == nullptr ? nullptr : component->find("path");
  return path != nullptr && path->text.starts_with("track.");
}

/// A run saves a hub name with its commit, and a file may have moved.
bool names_the_same(const Value& saved, const Value& current, const std::string& key) {
  if (current.hub_files) {
    const host::HubName name = parse_hub_name(current.text).value();
    const std::string repository = to_string(host::HubName{.repository = name.repository}) + "@";
    // Without a revision, a resume keeps the saved commit.
    return saved.text.starts_with(repository) &&
           (name.revision.empty() || saved.text == repository + hub_commit(current, key));
  }
  std::error_code ignored;
  const fs::path before = saved.text;
  return current.expanded && before.filename() == fs::path(current.text).filename() &&
         (!fs::exists(before, ignored) || fs::equivalent(before, current.text, ignored));
}

void compare_values(const Value* saved, const Value* current, const std::string& key,
                    TrialChanges& changes) {
  const auto text = [](const Value* value) {
    return value == nullptr ? "absent" : to_inline_toml(*value);
  };
  if (text(saved) == text(current) || is_harmless(key) ||
      (saved == nullptr && current->is_default)) {
    return;
  }
  const bool is_in_both = saved != nullptr && current != nullptr && saved->is == current->is;
  if (is_tracker(current == nullptr ? saved : current) && (!is_in_both || is_tracker(saved))) {
    changes.has_other_tracking = true;
  } else if (is_in_both && current->is_table()) {
    for (const Value& item : current->items) {
      compare_values(saved->find(item.key), &item, join_path(key, item.key), changes);
    }
    for (const Value& item : saved->items) {
      if (current->find(item.key) == nullptr) {
        compare_values(&item, nullptr, join_path(key, item.key), changes);
      }
    }
  } else if (is_in_both && !saved->items.empty() && saved->items.size() == current->items.size()) {
    for (std::size_t index = 0; index < saved->items.size(); ++index) {
      compare_values(&saved->items[index], &current->items[index],
                     fmt::format("{}[{}]", key, index), changes);
    }
  } else if (!is_in_both || !names_the_same(*saved, *current, key)) {
    changes.refused.push_back(
        fmt::format("{} was {}, and is now {}", key, text(saved), text(current)));
  }
}

}  // namespace

TrialChanges::TrialChanges(const Value& saved, const Value& current) {
  compare_values(&saved, &current, "", *this);
}

}  // namespace trainer::cli

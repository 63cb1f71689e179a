#include "core/checkpoint/class_names.h"

#include <set>

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"

namespace trainer::core {

ClassChanges::ClassChanges(const ClassNames& trained, const ClassNames& current) {
  if (trained.empty() || current.empty()) {
    return;
  }
  // Saved names have been through JSON, which replaces bytes that are not UTF-8.
  const auto as_saved = [](const ClassNames& names) {
    return Json::parse(dump(names)).get<ClassNames>();
  };
  ClassNames before = as_saved(trained);
  ClassNames now = as_saved(current);
  const std::set<std::string> known(before.begin(), before.end());
  before.resize(std::max(trained.size(), current.size()));
  now.resize(before.size());
  std::vector<std::string> changes;
  for (std::size_t number = 0; number < now.size(); ++number) {
    if (before[number] != now[number]) {
      has_moved = has_moved || known.contains(now[number]);
      changes.push_back(fmt::format("class {} was {} and is now {}", number,
                                    before[number].empty() ? "absent" : before[number],
                                    now[number].empty() ? "absent" : now[number]));
    }
  }
  text = changes.empty() ? "" : some_of(changes);
}

}  // namespace trainer::core

#include "core/checkpoint/class_names.h"

#include <set>

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"

namespace trainer::core {
namespace {

constexpr const char* kClassNamesKey = "class_names";
/// Escaped once more, this still fits the header of a safetensors file.
constexpr std::size_t kMaxClassNameBytes = std::size_t{15} << 20U;

}  // namespace

host::Metadata to_metadata(const ClassNames& names) {
  if (names.empty()) {
    return {};
  }
  const std::string text = dump(names);
  if (text.size() > kMaxClassNameBytes) {
    fail("the names of the classes are past the limit of {} MiB", kMaxClassNameBytes >> 20U);
  }
  return {{kClassNamesKey, text}};
}

ClassNames class_names_in(const host::WeightsFormat& format, std::string_view bytes) {
  const std::string text = format.read_metadata(bytes, kClassNamesKey);
  try {
    return text.empty()
               ? ClassNames{}
               : parse_object(fmt::format(R"({{"list":{}}})", text)).at("list").get<ClassNames>();
  } catch (const std::exception&) {
    return {};  // Another program may use the same key in a way of its own.
  }
}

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

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/config/load.h"
#include "core/config/parse.h"

// The seed is fixed by RC_PARAMS, in tests/CMakeLists.txt.

namespace trainer::core {
namespace {

using nlohmann::json;

Value random_table(int depth);

Value random_value(int depth) {
  Value value;
  switch (*rc::gen::resize(100, rc::gen::inRange(0, depth > 0 ? 9 : 4))) {
    case 0: detail::write(value, *rc::gen::arbitrary<bool>()); break;
    case 1: detail::write(value, *rc::gen::arbitrary<std::int64_t>()); break;
    case 2: detail::write(value, *rc::gen::arbitrary<double>()); break;
    case 3:
      for (const char* piece :
           *rc::gen::container<std::vector<const char*>>(rc::gen::element<const char*>(
               "a", "\"", "'", "\\", "\n", "\t", "\x7f", "$", "#", "é", "字", "."))) {
        value.text += piece;
      }
      return make_string(value.text);
    case 4:
      detail::make_list(value);
      value.items = {random_value(depth - 1), random_value(depth - 1)};
      break;
    default: return random_table(depth - 1);
  }
  return value;
}

/// With few keys, so that two tables often share some.
Value random_table(int depth) {
  Value table;
  for (const char* key : {"a", "b", "c.d", "ключ", ""}) {
    if (*rc::gen::arbitrary<bool>()) {
      table.set(key, random_value(depth));
    }
  }
  return table;
}

json plain(const Value& value) { return to_json(value); }

// Without nulls, JSON Merge Patch (RFC 7396) has the same rules, and was written by someone else.
RC_GTEST_PROP(ConfigMerge, AgreesWithJsonMergePatch, ()) {
  Value merged = random_table(3);
  json expected = plain(merged);
  for (int layers = 0; layers < 3; ++layers) {
    const Value layer = random_table(3);
    merge(merged, layer);
    expected.merge_patch(plain(layer));
  }
  RC_ASSERT(plain(merged).dump() == expected.dump());
}

RC_GTEST_PROP(ConfigMerge, InheritFalseLeavesOnlyTheLayer, ()) {
  const Value own = random_table(2);
  Value merged;
  merged.set("table", random_table(2));
  Value layer;
  detail::write(layer.set("table", own).set("inherit", {}), false);
  merge(merged, layer);
  RC_ASSERT(plain(merged).at("table").dump() == plain(own).dump());
}

RC_GTEST_PROP(ConfigMerge, WrittenTomlReadsBackTheSame, ()) {
  const Value table = random_table(3);
  RC_ASSERT(plain(parse_toml(to_toml(table), "written")).dump() == plain(table).dump());
}

}  // namespace
}  // namespace trainer::core

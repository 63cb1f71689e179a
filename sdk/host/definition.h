#pragma once

#include <trainer/registry.h>

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "sdk/host/value.h"

namespace trainer::detail {

struct Bound {
  double limit = 0;
  bool inclusive = true;
};

/// One declared argument.
struct Field {
  std::string name;
  std::string help;
  Type type = Type::kTable;
  Kind kind = Kind::kModel;  // of a nested component
  std::string default_path;  // likewise
  bool required = false;
  bool optional = false;
  bool section = false;
  bool existing = false;
  std::optional<HubFiles> hub_files;
  std::optional<Bound> lower;
  std::optional<Bound> upper;
  std::optional<std::int64_t> size;
  std::vector<std::string> choices;
  Value fallback;
  /// A table's fields; a component's keys beside `path` and `args`; or the one element of a list.
  std::list<Field> children;
};

/// One registered component.
struct Definition {
  std::string path;
  std::string summary;
  Kind kind = Kind::kModel;
  Field args;
  Factory create = nullptr;
  Preparer prepare = nullptr;
  std::function<std::remove_pointer_t<ContextOpener>> open = {};
};

struct Definitions {
  std::string first_module;
  std::list<Definition> all;
};

}  // namespace trainer::detail

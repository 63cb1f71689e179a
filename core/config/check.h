#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/config/field_text.h"
#include "core/config/value.h"

namespace trainer::core {

/// Finds the component at a path, of any kind if none is given, or throws an Error that says why
/// there is none.
using FindComponent =
    std::function<const Definition&(const std::string& path, std::optional<Kind> kind)>;

struct Checked {
  /// The config with defaults filled in and paths expanded. It is whole only without errors.
  Value resolved;
  std::vector<std::string> errors;
};

/// Adds a table that a component declares outside its args to the schema of the whole config.
/// Throws an Error if one of its keys is there with another type.
void graft(Field& schema, const Field& section);

/// Checks `config` against `schema`, and each component in it against its own declaration.
/// Files named under the top-level tables in `unused` need not exist.
Checked check_config(const Value& config, Field schema, const FindComponent& find_component,
                     const std::vector<std::string>& unused = {});

}  // namespace trainer::core

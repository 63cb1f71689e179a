#pragma once

#include <vector>

#include "core/base/json.h"
#include "core/config/field_text.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// A JSON Schema (draft 7) of configs that use `components`. It asks for no key, since a file may
/// inherit any of them, and checks a component's arguments only in a file that gives its path.
Json json_schema(const std::vector<const Definition*>& components);

}  // namespace trainer::cli

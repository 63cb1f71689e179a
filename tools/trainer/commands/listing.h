#pragma once

// What --list-plugins and --describe print.

#include <string>

#include "core/base/json.h"
#include "core/plugin/catalog.h"
#include "tools/common/names.h"

namespace trainer::cli {

std::string listing_text(Catalog& catalog);
Json listing_json(Catalog& catalog);

std::string component_text(const Catalog::Entry& entry);
Json component_json(const Catalog::Entry& entry);

}  // namespace trainer::cli

#pragma once

#include "core/base/file.h"
#include "core/base/json.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// Throws unless `file` can become a page, so that a mistake shows before the work for it.
void check_page(const fs::path& file);

/// Writes one HTML file that needs no other, in which the script NAME.js beside this header draws
/// `data` with plotly.js.
void write_page(const std::string& name, const Json& data, const fs::path& file);

}  // namespace trainer::cli

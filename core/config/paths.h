#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainer::core {

std::optional<std::string> environment_variable(const std::string& name);

/// Expands a leading `~`, and `$VAR`, `${VAR}` and `${VAR:-default}`; `$$` is one `$`.
/// What a variable holds is never expanded again. An unset variable is an Error.
std::string expand_path(std::string_view path);

}  // namespace trainer::core

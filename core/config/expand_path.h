#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sdk/host/value.h"

namespace trainer::core {

std::optional<std::string> environment_variable(const std::string& name);

/// Expands a leading `~`, and `$VAR`, `${VAR}` and `${VAR:-default}`; `$$` is one `$`.
/// What a variable holds is never expanded again. An unset variable is an Error.
/// TRAINER_CONFIGS is the folder of the bundled configs, and THIS_DIR that of the file of `origin`.
std::string expand_path(std::string_view path, const detail::Origin& origin = {});

}  // namespace trainer::core

#pragma once

// Text for the terminal.

#include <string>
#include <string_view>
#include <vector>

namespace trainer::cli {

/// "0:07", "12:34", "1:02:03".
std::string as_duration(double seconds);

/// Rows with their columns lined up, each on a line that starts with `indent`.
std::string as_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent);

}  // namespace trainer::cli

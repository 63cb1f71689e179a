#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainer::cli {

/// Rewords an error from CUDA so that it names the likely cause, or gives nothing for other errors.
/// `suspects` names the run's models and its loss.
std::optional<std::string> explain_gpu_error(std::string_view error, std::string_view suspects);

}  // namespace trainer::cli

#include "tools/trainer/gpu_errors.h"

#include <fmt/format.h>

namespace trainer::cli {

std::optional<std::string> explain_gpu_error(std::string_view error, std::string_view suspects) {
  const auto mentions = [&](const char* words) {
    return error.find(words) != std::string_view::npos;
  };
  // The further lines are LibTorch's advice for those who compile it themselves.
  const std::string_view first_line = error.substr(0, error.find('\n'));
  // A library that is the first to meet the failed assertion has words of its own for it.
  const bool may_be_assertion = mentions("_STATUS_EXECUTION_FAILED") || mentions("cublasCreate");
  if (may_be_assertion || mentions("device-side assert triggered")) {
    return fmt::format(
        "{}\n{}the likely cause is a class label or a token that is negative or too large for {}\n"
        "a GPU reports this late, in whichever component runs next; to see the real one, run again "
        "with CUDA_LAUNCH_BLOCKING=1, and to see the value too, with --set meta.device=cpu",
        first_line, may_be_assertion ? "if a kernel has printed a failed assertion above, " : "",
        suspects);
  }
  if (mentions("no kernel image is available")) {
    return fmt::format(
        "{}\nthis build of LibTorch has no code for this GPU; one for CUDA 13 needs compute "
        "capability 7.5 or later\nuse a build of PyTorch for another version of CUDA, or set "
        "meta.device to \"cpu\"",
        first_line);
  }
  return std::nullopt;
}

}  // namespace trainer::cli

#pragma once

#include <torch/library.h>

namespace trainer::host {

/// While it lives, LibTorch does not warn on this thread that one of its kernels is overridden.
class QuietOverrides : c10::WarningHandler {
 private:
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

/// Kernels that are added to the result replace LibTorch's until the result is destroyed.
inline torch::Library aten_overrides(std::optional<c10::DispatchKey> key = std::nullopt) {
  return {torch::Library::IMPL, "aten", key, "trainer", 0};
}

}  // namespace trainer::host

#pragma once

#include <torch/library.h>

#include <string>

#include "core/config/settings.h"

namespace trainer::core::cpu {

/// Which of LibTorch's kernels are replaced. The choice is by the config and the processor's make,
/// never by timing, since a resumed run must round as it did before.
struct Kernels {
  bool products = false;
  bool layers = false;

  static Kernels choose(const MetaSettings& meta);

  /// They serve until the result is destroyed.
  torch::Library install() const;
  /// ", with oneDNN's products and fast kernels", or nothing.
  std::string to_string() const;
};

/// Applies the CPU's part of `[meta]` to this process, for good.
Kernels tune(const MetaSettings& meta);

}  // namespace trainer::core::cpu

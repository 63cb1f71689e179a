#pragma once

#include <torch/library.h>

#include <string>
#include <vector>

#include "sdk/host/kernels.h"

namespace trainer::cpu_kernels {

/// Which of LibTorch's kernels are replaced. The choice is by the config and the processor's make,
/// never by timing, since a resumed run must round as it did before.
struct Kernels {
  /// As in meta.matmul, but not "auto".
  std::string products = "libtorch";
  bool layers = false;

  static Kernels choose(const host::KernelOptions& options);

  /// The kernels are in use until the result is destroyed.
  std::vector<torch::Library> install() const;
  /// "oneDNN's products and fast kernels", one of the two, or nothing.
  std::string to_string() const;
};

}  // namespace trainer::cpu_kernels

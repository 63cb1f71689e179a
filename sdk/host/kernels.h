#pragma once

#include <string>
#include <string_view>

#include "sdk/host/runtime_plugin.h"

namespace trainer::host {

/// The keys of `[meta]` that have these names.
struct KernelOptions {
  std::string matmul;
  bool fast_kernels = true;
  bool keep_freed_memory = true;
};

/// Makes LibTorch faster on a CPU, by replacing some of its kernels or its allocator.
class KernelPlugin {
 public:
  using Interface = KernelPlugin;
  static constexpr std::string_view kFolder = "kernels";
  virtual ~KernelPlugin() = default;

  /// Runs once in each rank, and lasts until the process ends. Returns the names of the changes
  /// that affect rounding, or nothing. Checkpoints store that text, so its wording must stay.
  virtual std::string install(const KernelOptions& options) = 0;
  /// Whether this processor has instructions for bf16.
  virtual bool has_fast_bf16() const = 0;
};

}  // namespace trainer::host

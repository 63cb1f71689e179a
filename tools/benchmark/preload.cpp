// Loaded into Python, this gives PyTorch mimalloc and oneDNN's matrix products, as trainer has them.

#include <c10/core/CPUAllocator.h>

#include "plugins/runtime/cpu_kernels/allocator.h"
#include "plugins/runtime/cpu_kernels/plugin.h"

extern "C" [[gnu::visibility("default")]] void install_preload() {
  using namespace trainer::cpu_kernels;
  c10::SetCPUAllocator(&caching_allocator(), /*priority=*/1);
  static const torch::Library products =
      Kernels::choose({.matmul = "auto", .fast_kernels = false}).install();
}

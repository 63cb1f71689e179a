// tools/bench loads this into Python, to give PyTorch mimalloc and oneDNN's matrix products.

#include <c10/core/CPUAllocator.h>

#include "plugins/runtime/cpu_kernels/allocator.h"
#include "plugins/runtime/cpu_kernels/plugin.h"
#include "plugins/runtime/cpu_kernels/processor.h"

extern "C" [[gnu::visibility("default")]] void install_preload() {
  using namespace trainer::cpu_kernels;
  c10::SetCPUAllocator(&caching_allocator(), /*priority=*/1);
  // Where MKL is the faster, trainer keeps it too.
  static const auto products =
      Kernels{.products = has_slow_blas() ? "onednn" : "libtorch"}.install();
}

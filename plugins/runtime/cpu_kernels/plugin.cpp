#include "plugins/runtime/cpu_kernels/plugin.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include "plugins/runtime/cpu_kernels/allocator.h"
#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/onednn.h"
#include "plugins/runtime/cpu_kernels/processor.h"
#include "sdk/host/operator_override.h"

namespace trainer::cpu_kernels {
namespace {

#ifdef _OPENMP
constexpr bool kHasThreads = true;
#else
constexpr bool kHasThreads = false;
#endif

/// Idle units' Adam moments decay into denormals, which cost some processors 100 cycles each.
void flush_denormals() {
  // The mode belongs to a thread, and those that start later inherit it.
  at::parallel_for(0, at::get_num_threads(), 1,
                   [](int64_t /*first*/, int64_t /*end*/) { at::Context::setFlushDenormal(true); });
}

class CpuKernelPlugin : public host::KernelPlugin {
 public:
  std::string install(const host::KernelOptions& options) override {
    if (options.keep_freed_memory) {
      c10::SetCPUAllocator(&caching_allocator(), /*priority=*/1);
    }
    const Kernels kernels = Kernels::choose(options);
    installed_.emplace(kernels.install());
    if (kernels.layers) {
      flush_denormals();
    }
    return kernels.to_string();
  }

  bool has_fast_bf16() const override { return has_bf16(); }

 private:
  std::optional<torch::Library> installed_;
};

}  // namespace

Kernels Kernels::choose(const host::KernelOptions& options) {
  return {.gemm = options.matmul == "onednn" ||
                  (options.matmul == "auto" && kHasThreads && has_slow_blas()),
          .layers = options.fast_kernels && kHasThreads};
}

torch::Library Kernels::install() const {
  if (gemm || layers) {
    onednn_sgemm();  // If it is missing, that shows before training.
  }
  const host::QuietOverrides quiet;
  torch::Library library = host::aten_overrides(c10::DispatchKey::CPU);
  if (gemm) {
    add_gemm(library);
  }
  if (layers) {
    add_attention(library);
    add_batch_norm(library);
    add_gelu(library);
    add_lstm(library);
    add_max_pool(library);
    add_norm(library);
  }
  return library;
}

std::string Kernels::to_string() const {
  return c10::str(gemm ? "oneDNN's products" : "", gemm && layers ? " and " : "",
                  layers ? "fast kernels" : "");
}

}  // namespace trainer::cpu_kernels

TRAINER_RUNTIME_PLUGIN(kernels, trainer::cpu_kernels::CpuKernelPlugin)

#include "plugins/runtime/cpu_kernels/plugin.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include "plugins/runtime/cpu_kernels/allocator.h"
#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/kernels.h"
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
    installed_ = kernels.install();
    if (kernels.layers) {
      flush_denormals();
    }
    return kernels.to_string();
  }

  bool has_fast_bf16() const override { return has_bf16(); }

 private:
  std::vector<torch::Library> installed_;
};

}  // namespace

Kernels Kernels::choose(const host::KernelOptions& options) {
  const char* automatic = kHasThreads && has_slow_blas() ? "trainer" : "libtorch";
  return {.products = options.matmul == "auto" ? automatic : options.matmul,
          .layers = options.fast_kernels && kHasThreads};
}

std::vector<torch::Library> Kernels::install() const {
  const host::QuietOverrides quiet;
  torch::Library below_autograd = host::aten_overrides(c10::DispatchKey::CPU);
  torch::Library composites = host::aten_overrides(c10::DispatchKey::AutogradCPU);
  torch::Library fused(torch::Library::FRAGMENT, "trainer", std::nullopt, "trainer", 0);
  if (products == "trainer") {
    add_gemm(below_autograd);
    add_widening_product(fused);
  } else if (products == "onednn") {
    add_gemm_by_onednn(below_autograd);
  }
  if (layers) {
    for (const auto add : {add_adam, add_attention, add_batch_norm, add_convolution, add_gelu,
                           add_lstm, add_max_pool, add_norm}) {
      add(below_autograd);
    }
    for (const auto add : {add_batch_norm_pool, add_cross_entropy, add_rope, add_swiglu}) {
      add(fused);
    }
    add_rms_norm(fused, composites);
  }
  std::vector<torch::Library> all;
  for (torch::Library* library : {&below_autograd, &composites, &fused}) {
    all.push_back(std::move(*library));
  }
  return all;
}

std::string Kernels::to_string() const {
  std::vector<std::string> parts;
  if (products != "libtorch") {
    parts.emplace_back(products == "onednn" ? "oneDNN's products" : "trainer's products");
  }
  if (layers) {
    parts.emplace_back("fast kernels");
  }
  return c10::Join(" and ", parts);
}

}  // namespace trainer::cpu_kernels

TRAINER_RUNTIME_PLUGIN(kernels, trainer::cpu_kernels::CpuKernelPlugin)

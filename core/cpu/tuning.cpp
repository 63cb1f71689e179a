#include "core/cpu/tuning.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include "core/cpu/allocator.h"
#include "core/cpu/kernels.h"
#include "core/cpu/onednn.h"
#include "core/cpu/processor.h"

namespace trainer::core::cpu {
namespace {

#ifdef _OPENMP
constexpr bool kHasThreads = true;
#else
constexpr bool kHasThreads = false;
#endif

class IgnoreWarnings : public c10::WarningHandler {
 public:
  void process(const c10::Warning& /*warning*/) override {}
};

/// Idle units' Adam moments decay into denormals, which cost some processors 100 cycles each.
void flush_denormals() {
  // The mode belongs to a thread, and those that start later inherit it.
  at::parallel_for(0, at::get_num_threads(), 1,
                   [](int64_t /*first*/, int64_t /*end*/) { at::Context::setFlushDenormal(true); });
}

}  // namespace

Kernels Kernels::choose(const MetaSettings& meta) {
  return {.products =
              meta.matmul == "onednn" || (meta.matmul == "auto" && kHasThreads && has_slow_blas()),
          .layers = meta.fast_kernels && kHasThreads};
}

torch::Library Kernels::install() const {
  if (products || layers) {
    onednn_sgemm();  // If it is missing, that shows before training.
  }
  // LibTorch warns that its kernel is overridden.
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  if (products) {
    add_products(library);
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
  return c10::str(products || layers ? ", with " : "", products ? "oneDNN's products" : "",
                  products && layers ? " and " : "", layers ? "fast kernels" : "");
}

Kernels tune(const MetaSettings& meta) {
  if (meta.keep_freed_memory) {
    c10::SetCPUAllocator(&keeping_allocator(), /*priority=*/1);
  }
  const Kernels kernels = Kernels::choose(meta);
  static const torch::Library installed = kernels.install();
  if (kernels.layers) {
    flush_denormals();
  }
  return kernels;
}

}  // namespace trainer::core::cpu

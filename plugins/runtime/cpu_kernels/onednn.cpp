#include "plugins/runtime/cpu_kernels/onednn.h"

#include <dlfcn.h>

#include "sdk/host/error.h"

namespace trainer::cpu_kernels {
namespace {

void* load_sgemm() {
  // LibTorch exports some templates of its own, older oneDNN. Bound to those, ours would never make
  // its kernels, and would fall back to plain loops. So it is not linked, and prefers its own.
  constexpr int kMode = RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND;
  if (void* library = ::dlopen(TRAINER_ONEDNN_SONAME, kMode)) {
    if (void* function = ::dlsym(library, "dnnl_sgemm")) {
      return function;
    }
  }
  host::fail(
      "oneDNN cannot be loaded: {}\ninstall it, or set meta.matmul = \"libtorch\" and "
      "meta.fast_kernels = false",
      ::dlerror());
}

}  // namespace

decltype(&dnnl_sgemm) onednn_sgemm() {
  static const auto function = reinterpret_cast<decltype(&dnnl_sgemm)>(load_sgemm());
  return function;
}

}  // namespace trainer::cpu_kernels

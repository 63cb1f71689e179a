#include "core/cpu/onednn.h"

#include <dlfcn.h>

#include "core/base/error.h"
#include "core/base/file.h"

namespace trainer::core::cpu {
namespace {

void* load_sgemm() {
  // LibTorch exports some templates of its own, older oneDNN. Bound to those, ours would never make
  // its kernels, and would fall back to plain loops. So it is not linked, and prefers its own.
  constexpr int kMode = RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND;
  const fs::path where_built = TRAINER_ONEDNN_FILE;
  for (const fs::path& file : {where_built.filename(), where_built}) {
    if (void* library = ::dlopen(file.c_str(), kMode)) {
      if (void* function = ::dlsym(library, "dnnl_sgemm")) {
        return function;
      }
    }
  }
  fail(
      "oneDNN cannot be loaded: {}\ninstall it, or set meta.matmul = \"libtorch\" and "
      "meta.fast_kernels = false",
      ::dlerror());
}

}  // namespace

decltype(&dnnl_sgemm) onednn_sgemm() {
  static const auto function = reinterpret_cast<decltype(&dnnl_sgemm)>(load_sgemm());
  return function;
}

}  // namespace trainer::core::cpu

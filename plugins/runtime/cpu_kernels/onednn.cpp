#include "plugins/runtime/cpu_kernels/onednn.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <dnnl.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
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
  host::fail("oneDNN cannot be loaded: {}\ninstall it, or set meta.matmul = \"auto\"", ::dlerror());
}

decltype(&dnnl_sgemm) onednn_sgemm() {
  static const auto function = reinterpret_cast<decltype(&dnnl_sgemm)>(load_sgemm());
  return function;
}

void sgemm(const Matrix& result, const Matrix& left, const Matrix& right, bool accumulates) {
  const dnnl_status_t status =
      onednn_sgemm()(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', result.height,
                     result.width, left.width, 1, left.data, left.stride, right.data, right.stride,
                     accumulates ? 1 : 0, result.data, result.stride);
  TORCH_CHECK(status == dnnl_success, "oneDNN failed to multiply matrices, with status ",
              static_cast<int>(status), status == dnnl_out_of_memory ? ": out of memory" : "");
}

/// The rows, or if they crowd the cache, a copy of them in `scratch`.
Matrix spread_out(const Matrix& rows, at::Tensor& scratch) {
  if (!rows.crowds_cache()) {
    return rows;
  }
  if (!scratch.defined()) {
    scratch = scratch_matrix(rows.height, rows.width);
  }
  const Matrix copy = Matrix::of(scratch).rows(0, rows.height);
  at::parallel_for(0, rows.height, 1 + (kGrain / rows.width), [&](int64_t first, int64_t end) {
    copy_rows(copy.rows(first, end - first), rows.rows(first, end - first));
  });
  return copy;
}

}  // namespace

void load_onednn() { onednn_sgemm(); }

void multiply_by_onednn(const Matrix& result, const Matrix& left, const Matrix& right,
                        bool accumulates) {
  // For a weight's gradient, which has this form, oneDNN reads both operands where they are. With
  // a layer of 512 or 1,024 units, that halves its speed.
  constexpr std::int64_t kSlice = 256;
  if (!left.transposed || right.transposed || !(left.crowds_cache() || right.crowds_cache()) ||
      std::min({result.height, result.width, left.width}) < kSlice / 2) {
    sgemm(result, left, right, accumulates);
    return;
  }
  at::Tensor left_scratch;
  at::Tensor right_scratch;
  for (std::int64_t first = 0; first < left.width; first += kSlice) {
    const std::int64_t count = std::min(kSlice, left.width - first);
    sgemm(result, spread_out(left.t().rows(first, count), left_scratch).t(),
          spread_out(right.rows(first, count), right_scratch), accumulates || first > 0);
  }
}

}  // namespace trainer::cpu_kernels

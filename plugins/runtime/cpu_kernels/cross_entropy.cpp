// The cross-entropy of each row of logits and its gradient, while the row is in the cache.

#include <ATen/ATen.h>

#include "plugins/runtime/cpu_kernels/fused.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

/// A target that is out of range gets LibTorch's message.
bool serves_cross_entropy(Arguments in) {
  const Tensor& logits = in[0].toTensor();
  const Tensor& target = in[1].toTensor();
  if (!hold_reals(logits) || !hold(at::kLong, target) || logits.dim() != 2 ||
      !logits.is_contiguous() || !target.is_contiguous() ||
      target.sizes() != at::IntArrayRef{logits.size(0)}) {
    return false;
  }
  const auto* first = target.const_data_ptr<int64_t>();
  return std::all_of(first, first + target.numel(),
                     [&](int64_t number) { return number >= 0 && number < logits.size(1); });
}

/// `powers` is scratch memory.
template <class Value>
float row_entropy(const Value* logits, int64_t classes, int64_t target, float* powers,
                  Value* gradient) {
  return vectorized([=] {
    const float highest = largest_of(logits, classes);
#pragma omp simd
    for (int64_t at = 0; at < classes; ++at) {
      powers[at] = exp_of(load(logits[at]) - highest);
    }
    const float total = sum_of(classes, [=](int64_t at) { return powers[at]; });
    const float share = 1 / total;
    const float own = (powers[target] / total) - 1;
#pragma omp simd
    for (int64_t at = 0; at < classes; ++at) {
      store(gradient[at], powers[at] * share);
    }
    store(gradient[target], own);
    return std::log(total) - (load(logits[target]) - highest);
  });
}

Tensors cross_entropy_with_gradient(Arguments in) {
  const Tensor& logits = in[0].toTensor();
  const auto* targets = in[1].toTensor().const_data_ptr<int64_t>();
  const int64_t classes = logits.size(1);
  const Tensor losses = at::empty({logits.size(0)}, at::kFloat);
  const Tensor gradient = at::empty_like(logits);
  with_type(logits.scalar_type(), [&]<class Value>() {
    at::parallel_for(0, logits.size(0), 1 + (kGrain / classes), [&](int64_t first, int64_t end) {
      const Tensor powers = at::empty({classes}, at::kFloat);
      for (int64_t row = first; row < end; ++row) {
        losses.data_ptr<float>()[row] =
            row_entropy(logits.const_data_ptr<Value>() + (row * classes), classes, targets[row],
                        powers.data_ptr<float>(), gradient.data_ptr<Value>() + (row * classes));
      }
    });
  });
  return {losses, gradient};
}

}  // namespace

void add_cross_entropy(torch::Library& library) {
  FusedOperator{.schema = "cross_entropy_with_gradient(Tensor logits, Tensor target) -> Tensor[]",
                .serves = serves_cross_entropy,
                .forward = cross_entropy_with_gradient}
      .add_to(library);
}

}  // namespace trainer::cpu_kernels

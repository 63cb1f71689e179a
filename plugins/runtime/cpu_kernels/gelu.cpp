// GELU's tanh form, which is x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x^3)). Most of
// LibTorch's time for it goes into a tanh that is exact to the last bit.

#include <ATen/ATen.h>
#include <ATen/CPUFunctions.h>
#include <ATen/Parallel.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
constexpr float kCubic = kLinear * 0.044715F;

template <class Value>
void gelu_values(const Value* input, Value* output, int64_t count) {
  vectorized([=] {
#pragma omp simd
    for (int64_t at = 0; at < count; ++at) {
      const float x = load(input[at]);
      store(output[at], x / (1 + exp_of(-x * (kLinear + (kCubic * x * x)))));
    }
  });
}

template <class Value>
void gelu_slopes(const Value* gradient, const Value* input, Value* output, int64_t count) {
  vectorized([=] {
#pragma omp simd
    for (int64_t at = 0; at < count; ++at) {
      const float x = load(input[at]);
      const float gate = sigmoid_of(x * (kLinear + (kCubic * x * x)));
      store(output[at],
            load(gradient[at]) * gate * (1 + (x * (1 - gate) * (kLinear + (3 * kCubic * x * x)))));
    }
  });
}

bool serves_gelu(const Tensor& input, std::string_view approximate) {
  return approximate == "tanh" && hold_reals(input) && input.is_non_overlapping_and_dense();
}

Tensor gelu(const Tensor& input, std::string_view approximate) {
  if (!serves_gelu(input, approximate)) {
    return at::cpu::gelu(input, approximate);
  }
  Tensor output = at::empty_like(input);
  with_type(input.scalar_type(), [&]<class Value>() {
    at::parallel_for(0, input.numel(), kGrain, [&](int64_t first, int64_t end) {
      gelu_values(input.const_data_ptr<Value>() + first, output.data_ptr<Value>() + first,
                  end - first);
    });
  });
  return output;
}

Tensor gelu_backward(const Tensor& gradient, const Tensor& input, std::string_view approximate) {
  if (!serves_gelu(input, approximate) || !hold_reals(gradient, input) ||
      gradient.sizes() != input.sizes() || gradient.strides() != input.strides()) {
    return at::cpu::gelu_backward(gradient, input, approximate);
  }
  Tensor output = at::empty_like(input);
  with_type(input.scalar_type(), [&]<class Value>() {
    at::parallel_for(0, input.numel(), kGrain, [&](int64_t first, int64_t end) {
      gelu_slopes(gradient.const_data_ptr<Value>() + first, input.const_data_ptr<Value>() + first,
                  output.data_ptr<Value>() + first, end - first);
    });
  });
  return output;
}

}  // namespace

void add_gelu(torch::Library& library) {
  library.impl("gelu", TORCH_FN(gelu));
  library.impl("gelu_backward", TORCH_FN(gelu_backward));
}

}  // namespace trainer::cpu_kernels

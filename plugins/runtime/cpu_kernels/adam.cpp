// Adam and AdamW. LibTorch's kernel wakes the threads for each tensor, and divides twice.

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_fused_adam_cpu_dispatch.h>
#include <ATen/ops/_fused_adamw_cpu_dispatch.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/simd.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;
using at::TensorList;

/// The factors of one tensor's update.
struct AdamRates {
  /// Weight decay is either added to the gradient, or leaves this share of a weight.
  float added_decay;
  float kept;
  float first_rate;
  float second_rate;
  float second_decay;
  float epsilon;
  float step_size;
  float correction;
};

struct AdamTensor {
  float* weights;
  float* gradients;
  float* means;
  float* squares;
  int64_t size;
  AdamRates rates;

  /// As in LibTorch, the divided gradients are written back.
  void divide(int64_t first, int64_t end, float divisor) const {
    vectorized([values = gradients, first, end, divisor] {
#pragma omp simd
      for (int64_t at = first; at < end; ++at) {
        values[at] /= divisor;
      }
    });
  }

  /// Each rounding is spelled out, so a value's bits do not depend on where a range ends.
  void update(int64_t first, int64_t end) const {
    vectorized([own = *this, first, end] {
      const AdamRates& rates = own.rates;
#pragma omp simd
      for (int64_t at = first; at < end; ++at) {
        const float gradient = std::fma(rates.added_decay, own.weights[at], own.gradients[at]);
        const float mean = std::fma(rates.first_rate, gradient - own.means[at], own.means[at]);
        const float square =
            std::fma(rates.second_rate * gradient, gradient, rates.second_decay * own.squares[at]);
        const float deviation = std::fma(std::sqrt(square), rates.correction, rates.epsilon);
        own.means[at] = mean;
        own.squares[at] = square;
        own.weights[at] =
            std::fma(own.weights[at], rates.kept, -rates.step_size * mean / deviation);
      }
    });
  }
};

bool serves_adam(TensorList weights, std::initializer_list<TensorList> others, TensorList steps) {
  const auto is_like = [](const Tensor& other, const Tensor& weight) {
    return hold_floats(other, weight) && other.numel() == weight.numel() &&
           other.is_non_overlapping_and_dense() && weight.is_non_overlapping_and_dense();
  };
  // Without AVX2, std::fma is a call for each value.
  return vector_width() > 4 && steps.size() == weights.size() &&
         std::ranges::all_of(steps, [](const Tensor& step) { return hold_floats(step); }) &&
         std::ranges::all_of(
             others, [&](TensorList list) { return std::ranges::equal(list, weights, is_like); });
}

/// Each thread takes the same share of every tensor, as it does of the products that read them.
void update_all(const std::vector<AdamTensor>& all, std::optional<float> divisor) {
  constexpr int64_t kBlock = 4096;
  int64_t total = 0;
  for (const AdamTensor& tensor : all) {
    total += tensor.size;
  }
  const int64_t parts = std::min<int64_t>(at::get_num_threads(), at::divup(total, kGrain));
  at::parallel_for(0, parts, 1, [&](int64_t first_part, int64_t end_part) {
    for (const AdamTensor& tensor : all) {
      const int64_t end = tensor.size * end_part / parts;
      for (int64_t first = tensor.size * first_part / parts; first < end; first += kBlock) {
        if (divisor) {
          tensor.divide(first, std::min(end, first + kBlock), *divisor);
        }
        tensor.update(first, std::min(end, first + kBlock));
      }
    }
  });
}

template <bool kDecoupled>
void fused_adam(TensorList weights, TensorList gradients, TensorList means, TensorList squares,
                TensorList largest, TensorList steps, double rate, double beta1, double beta2,
                double decay, double epsilon, bool amsgrad, bool maximize,
                const MaybeTensor& divisor, const MaybeTensor& skip) {
  if (amsgrad || maximize || !serves_adam(weights, {gradients, means, squares}, steps) ||
      (is_given(skip) && skip.value().item<float>() != 0)) {
    const auto by_libtorch = [](const auto&... arguments) {
      kDecoupled ? at::cpu::_fused_adamw_(arguments...) : at::cpu::_fused_adam_(arguments...);
    };
    by_libtorch(weights, gradients, means, squares, largest, steps, rate, beta1, beta2, decay,
                epsilon, amsgrad, maximize, divisor, skip);
    return;
  }
  std::vector<AdamTensor> all;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const double step = *steps[index].const_data_ptr<float>();
    all.push_back(
        {.weights = weights[index].data_ptr<float>(),
         .gradients = gradients[index].data_ptr<float>(),
         .means = means[index].data_ptr<float>(),
         .squares = squares[index].data_ptr<float>(),
         .size = weights[index].numel(),
         .rates = {.added_decay = static_cast<float>(kDecoupled ? 0 : decay),
                   .kept = static_cast<float>(kDecoupled ? 1 - (rate * decay) : 1),
                   .first_rate = static_cast<float>(1 - beta1),
                   .second_rate = static_cast<float>(1 - beta2),
                   .second_decay = static_cast<float>(beta2),
                   .epsilon = static_cast<float>(epsilon),
                   .step_size = static_cast<float>(rate / (1 - std::pow(beta1, step))),
                   .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, step)))}});
  }
  update_all(all, is_given(divisor) ? std::optional(divisor.value().item<float>()) : std::nullopt);
}

}  // namespace

void add_adam(torch::Library& library) {
  library.impl("_fused_adam_", TORCH_FN(fused_adam<false>));
  library.impl("_fused_adamw_", TORCH_FN(fused_adam<true>));
}

}  // namespace trainer::cpu_kernels

#include "norms.h"

#include <torch/torch.h>

namespace speech {

at::Tensor normalize(const std::string& norm_type, const at::Tensor& input) {
  const at::Tensor values = input.to(torch::kFloat);
  if (norm_type == "cumulative_laplace_norm") {
    const at::Tensor counts =
        torch::arange(1, values.size(3) + 1, values.options()) * values.size(2);
    const at::Tensor mean = values.sum(2, /*keepdim=*/true).cumsum(3) / counts;
    return values / (mean + std::numeric_limits<float>::epsilon());
  }
  constexpr double kEpsilon = 1e-5;
  const at::Tensor mean = values.mean({1, 2, 3}, /*keepdim=*/true);
  if (norm_type == "offline_gaussian_norm") {
    return (values - mean) /
           (values.std({1, 2, 3}, /*unbiased=*/true, /*keepdim=*/true) + kEpsilon);
  }
  return values / (mean + kEpsilon);
}

}  // namespace speech

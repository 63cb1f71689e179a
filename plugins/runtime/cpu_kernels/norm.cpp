// The gradients' norms, which every update takes. LibTorch computes each on one thread.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <numeric>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/vector_math.h"

namespace trainer::cpu_kernels {
namespace {

using at::Tensor;

float sum_of_squares(const float* values, int64_t count) {
  return vectorized(
      [=] { return sum_of(count, [=](int64_t at) { return values[at] * values[at]; }); });
}

Tensor euclidean_norm(const Tensor& tensor) {
  const auto* values = tensor.const_data_ptr<float>();
  const int64_t count = tensor.numel();
  std::vector<double> sums(static_cast<std::size_t>(at::divup(count, kGrain)));
  at::parallel_for(0, std::ssize(sums), 2, [&](int64_t first, int64_t end) {
    for (int64_t block = first; block < end; ++block) {
      sums.begin()[block] =
          sum_of_squares(values + (block * kGrain), std::min(kGrain, count - (block * kGrain)));
    }
  });
  return at::scalar_tensor(std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0)), at::kFloat);
}

std::vector<Tensor> foreach_norm(at::TensorList tensors, const at::Scalar& order,
                                 std::optional<at::ScalarType> dtype) {
  TORCH_CHECK(!tensors.empty(), "_foreach_norm needs at least one tensor");
  std::vector<Tensor> norms;
  for (const Tensor& tensor : tensors) {
    norms.push_back(order.equal(2) && !dtype && hold_floats(tensor) &&
                            tensor.is_non_overlapping_and_dense()
                        ? euclidean_norm(tensor)
                        : at::linalg_vector_norm(tensor, order, {}, /*keepdim=*/false, dtype));
  }
  return norms;
}

}  // namespace

void add_norm(torch::Library& library) {
  library.impl("_foreach_norm.Scalar", TORCH_FN(foreach_norm));
}

}  // namespace trainer::cpu_kernels

#include "core/dist/sync_batch_norm.h"

#include <ATen/ops/batch_norm_native.h>
#include <ATen/ops/instance_norm_native.h>
#include <c10/util/ScopeExit.h>
#include <torch/autograd.h>
#include <torch/library.h>

#include "core/base/maybe_tensor.h"

namespace trainer::core {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// The backward pass runs after the scope has ended, and for a GPU on another thread.
const Group* ranks = nullptr;
thread_local std::optional<double> row_presence;

at::Tensor summed_copy(const at::Tensor& tensor) {
  at::Tensor copy = tensor.detach().clone(at::MemoryFormat::Contiguous);
  ranks->sum(copy);
  return copy;
}

struct SumOverRanks : torch::autograd::Function<SumOverRanks> {
  static at::Tensor forward(AutogradContext* /*context*/, const at::Tensor& own) {
    return summed_copy(own);
  }
  static variable_list backward(AutogradContext* /*context*/, const variable_list& gradients) {
    return {summed_copy(gradients.front())};
  }
};

/// For each channel: the sum, the sum of squares, and the count. In double, so that the variance
/// survives the subtraction.
at::Tensor own_moments(const at::Tensor& values, double presence) {
  std::vector<int64_t> axes(static_cast<std::size_t>(values.dim()));
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + 1);
  if (values.numel() == 0) {
    return values.sum(axes).to(at::kDouble).expand({3, -1});
  }
  const auto [variance, mean] = at::var_mean(values, axes, /*unbiased=*/false);
  const at::Tensor exact = mean.to(at::kDouble);
  const int64_t count = values.numel() / values.size(1);
  return at::stack({exact, variance + exact.square(), at::ones_like(exact)}) *
         (presence * static_cast<double>(count));
}

at::Tensor batch_norm(const at::Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                      const MaybeTensor& running_mean, const MaybeTensor& running_var,
                      bool training, double momentum, double epsilon, bool cudnn) {
  if (!training || !row_presence) {
    return at::native::batch_norm(input, weight, bias, running_mean, running_var, training,
                                  momentum, epsilon, cudnn);
  }
  const at::Tensor values = input.to(at::promote_types(input.scalar_type(), at::kFloat));
  const at::Tensor moments = SumOverRanks::apply(own_moments(values, *row_presence));
  const at::Tensor count = moments[2].detach().clamp_min(1);
  const at::Tensor mean = moments[0] / count;
  const at::Tensor variance = (moments[1] / count - mean.square()).clamp_min(0);
  if (is_given(running_mean) && is_given(running_var)) {
    const at::NoGradGuard no_grad;
    const at::Tensor unbiased = variance * count / (count - 1).clamp_min(1);
    running_mean.value().lerp_(mean.to(running_mean.value().dtype()), momentum);
    running_var.value().lerp_(unbiased.to(running_var.value().dtype()), momentum);
  }
  std::vector<int64_t> shape(static_cast<std::size_t>(input.dim() - 1), 1);
  shape.front() = -1;
  const auto by_channel = [&](const at::Tensor& tensor) {
    return tensor.to(values.dtype()).view(shape);
  };
  const at::Tensor scale = (variance + epsilon).rsqrt();
  const at::Tensor output =
      (values - by_channel(mean)) * by_channel(is_given(weight) ? scale * weight.value() : scale);
  return (is_given(bias) ? output + by_channel(bias.value()) : output).to(input.dtype());
}

/// LibTorch computes this through batch_norm, with each sample's channels as channels of their own.
at::Tensor instance_norm(const at::Tensor& input, const MaybeTensor& weight,
                         const MaybeTensor& bias, const MaybeTensor& running_mean,
                         const MaybeTensor& running_var, bool use_input, double momentum,
                         double epsilon, bool cudnn) {
  const auto restore = c10::make_scope_exit(
      [before = std::exchange(row_presence, std::nullopt)] { row_presence = before; });
  return at::native::instance_norm(input, weight, bias, running_mean, running_var, use_input,
                                   momentum, epsilon, cudnn);
}

}  // namespace

SyncBatchNorm::SyncBatchNorm(const Group& group, double presence) {
  static const torch::Library kernels = [] {
    torch::Library library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
    // The operators' own kernels are composites, which rank above the general Autograd key.
    for (const auto key : {c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutogradCUDA}) {
      library.impl("batch_norm", torch::dispatch(key, TORCH_FN(batch_norm)));
      library.impl("instance_norm", torch::dispatch(key, TORCH_FN(instance_norm)));
    }
    return library;
  }();
  ranks = &group;
  row_presence = presence;
}

SyncBatchNorm::~SyncBatchNorm() { row_presence.reset(); }

}  // namespace trainer::core

#include <ATen/ATen.h>
#include <ATen/ops/batch_norm_native.h>
#include <ATen/ops/instance_norm_native.h>
#include <c10/util/ScopeExit.h>

#include "plugins/runtime/fine_tuning/features.h"
#include "sdk/host/maybe_tensor.h"
#include "sdk/host/operator_override.h"

namespace trainer::fine_tuning {
namespace {

using host::is_given;
using host::MaybeTensor;

struct SyncedPass {
  const host::AllReduce* all_reduce;
  double row_weight;
};

/// The forward pass on this thread. An operator's kernel has no other way to get it.
thread_local std::optional<SyncedPass> synced_pass;

/// The sum of all ranks' `own`. Its gradient is summed over the ranks too.
at::Tensor sum_over_ranks(const at::Tensor& own, const host::AllReduce& all_reduce) {
  const auto summed_copy = [&all_reduce](const at::Tensor& tensor) {
    at::Tensor copy = tensor.clone(at::MemoryFormat::Contiguous);
    all_reduce(copy.detach());
    return copy;
  };
  at::Tensor sum = summed_copy(own);
  if (sum.requires_grad()) {
    sum.register_hook(summed_copy);
  }
  return sum;
}

/// For each channel: the sum, the sum of squares, and the count. In double, so that the variance
/// survives the subtraction.
at::Tensor own_moments(const at::Tensor& values, double row_weight) {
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
         (row_weight * static_cast<double>(count));
}

at::Tensor batch_norm(const at::Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias,
                      const MaybeTensor& running_mean, const MaybeTensor& running_var,
                      bool training, double momentum, double epsilon, bool cudnn) {
  if (!training || !synced_pass) {
    return at::native::batch_norm(input, weight, bias, running_mean, running_var, training,
                                  momentum, epsilon, cudnn);
  }
  const at::Tensor values = input.to(at::promote_types(input.scalar_type(), at::kFloat));
  const at::Tensor moments =
      sum_over_ranks(own_moments(values, synced_pass->row_weight), *synced_pass->all_reduce);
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
      [before = std::exchange(synced_pass, std::nullopt)] { synced_pass = before; });
  return at::native::instance_norm(input, weight, bias, running_mean, running_var, use_input,
                                   momentum, epsilon, cudnn);
}

}  // namespace

host::SyncedForward sync_batch_norm(const host::AllReduce& all_reduce) {
  static const torch::Library kernels = [] {
    torch::Library library = host::aten_overrides();
    // The operators' own kernels are composites, which rank above the general Autograd key.
    for (const auto key : {c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutogradCUDA,
                           c10::DispatchKey::AutogradPrivateUse1}) {
      library.impl("batch_norm", torch::dispatch(key, TORCH_FN(batch_norm)));
      library.impl("instance_norm", torch::dispatch(key, TORCH_FN(instance_norm)));
    }
    return library;
  }();
  return [all_reduce](double row_weight, const std::function<void()>& pass) {
    synced_pass = {.all_reduce = &all_reduce, .row_weight = row_weight};
    const auto end = c10::make_scope_exit([] { synced_pass.reset(); });
    pass();
  };
}

}  // namespace trainer::fine_tuning

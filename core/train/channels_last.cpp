#include "core/train/channels_last.h"

#include <ATen/ops/view_native.h>
#include <torch/nn/modules/conv.h>

#include "sdk/host/operator_override.h"

namespace trainer::core {
namespace {

/// With fewer input channels than a vector register holds, oneDNN 3.7 writes out of bounds in the
/// channels-last backward pass of a strided 1 x 1 convolution.
bool breaks_channels_last(const std::shared_ptr<torch::nn::Module>& module) {
  constexpr std::int64_t kWidestVector = 16;
  const auto* convolution = module->as<torch::nn::Conv2d>();
  return convolution != nullptr && convolution->weight.is_cpu() &&
         convolution->weight.size(1) < kWidestVector &&
         convolution->weight.size(2) * convolution->weight.size(3) == 1 &&
         std::ranges::max(*convolution->options.stride()) > 1;
}

}  // namespace

// A convolution with channels-last weights gives channels-last results, whatever its input, so the
// layout spreads through the model by itself.
void ChannelsLast::convert(Model& model) {
  if (std::ranges::any_of(model.modules(), breaks_channels_last)) {
    return;
  }
  for (const auto& module : model.modules()) {
    at::Tensor weight;
    if (const auto* convolution = module->as<torch::nn::Conv2d>()) {
      weight = convolution->weight;
    } else if (const auto* transposed = module->as<torch::nn::ConvTranspose2d>()) {
      weight = transposed->weight;
    }
    // Not contiguous(): with one input channel, it would keep strides that read as the old layout.
    if (weight.defined() && weight.is_leaf()) {
      weight.set_data(weight.detach().clone(at::MemoryFormat::ChannelsLast));
      watch_views();
    }
  }
}

void ChannelsLast::watch_views() {
  if (view_kernel_) {
    return;
  }
  const auto view = [this](const at::Tensor& tensor, at::IntArrayRef shape) {
    try {
      return at::native::view(tensor, shape);
    } catch (const c10::Error&) {
      // This throws again if the shape itself is wrong.
      at::Tensor copy = at::native::view(tensor.contiguous(), shape);
      has_conflict_ = true;
      return copy;
    }
  };
  const host::QuietOverrides quiet;
  torch::Library& library = view_kernel_.emplace(host::aten_overrides());
  for (const auto key :
       {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::PrivateUse1}) {
    library.impl("view", torch::dispatch(key, view));
  }
}

void ChannelsLast::check(const Group& group) const {
  if (view_kernel_ && std::ranges::count(group.all_gather(has_conflict()), Json(true)) > 0) {
    throw ChannelsLastConflict();
  }
}

}  // namespace trainer::core

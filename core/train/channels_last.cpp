#include "core/train/channels_last.h"

#include <ATen/ops/view_native.h>
#include <torch/nn/modules/conv.h>

#include "sdk/host/operator_override.h"

namespace trainer::core {
namespace {

using Convolution = HasConvolutions::Convolution;

std::vector<Convolution> convolutions_of(const Model& model) {
  std::vector<Convolution> all;
  for (const auto& module : model.modules()) {
    if (const auto* plain = module->as<torch::nn::Conv2d>()) {
      all.push_back(
          {.weight = plain->weight, .stride = std::ranges::max(*plain->options.stride())});
    } else if (const auto* transposed = module->as<torch::nn::ConvTranspose2d>()) {
      all.push_back({.weight = transposed->weight, .is_transposed = true});
    } else if (const auto* own = dynamic_cast<const HasConvolutions*>(module.get())) {
      std::ranges::move(own->convolutions(), std::back_inserter(all));
    }
  }
  return all;
}

/// With fewer input channels than a vector register holds, oneDNN 3.7 writes out of bounds in the
/// channels-last backward pass of a strided 1 x 1 convolution.
bool breaks_channels_last(const Convolution& convolution) {
  constexpr std::int64_t kWidestVector = 16;
  const at::Tensor& weight = convolution.weight;
  return !convolution.is_transposed && weight.is_cpu() && weight.size(1) < kWidestVector &&
         weight.size(2) * weight.size(3) == 1 && convolution.stride > 1;
}

}  // namespace

// A convolution with channels-last weights gives channels-last results, whatever its input, so the
// layout spreads through the model by itself.
void ChannelsLast::convert(Model& model) {
  const std::vector<Convolution> convolutions = convolutions_of(model);
  if (std::ranges::any_of(convolutions, breaks_channels_last)) {
    return;
  }
  for (const Convolution& convolution : convolutions) {
    // Not contiguous(): with one input channel, it would keep strides that read as the old layout.
    if (const at::Tensor& weight = convolution.weight; weight.defined() && weight.is_leaf()) {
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

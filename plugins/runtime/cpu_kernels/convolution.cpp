// Chooses the convolutions that our own kernels do faster than oneDNN's, which do all others.

#include "plugins/runtime/cpu_kernels/convolution.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/ops/convolution_backward_compositeexplicitautograd_dispatch.h>
#include <ATen/ops/convolution_compositeexplicitautograd_dispatch.h>

#include "plugins/runtime/cpu_kernels/kernels.h"
#include "plugins/runtime/cpu_kernels/processor.h"

namespace trainer::cpu_kernels {
namespace {

using at::IntArrayRef;
using at::Tensor;
using Gradients = std::tuple<Tensor, Tensor, Tensor>;

enum class Method : std::uint8_t { kLibTorch, kPatches, kWinograd };

Steps steps_of(IntArrayRef given) { return {given.front(), given.back()}; }

/// A trace records neither of these operators, but one that LibTorch's kernel calls.
bool is_tracing() { return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer); }

/// It takes only what is valid, so that LibTorch words the errors.
Method method_for(const Tensor& input, const Tensor& weight, IntArrayRef stride,
                  IntArrayRef padding, IntArrayRef dilation, bool transposed,
                  IntArrayRef output_padding, int64_t groups) {
  const auto is_within = [](IntArrayRef sizes, int64_t low, int64_t high) {
    return (sizes.size() == 1 || sizes.size() == 2) &&
           std::ranges::all_of(sizes, [=](int64_t size) { return size >= low && size <= high; });
  };
  constexpr int64_t kLongestStep = 64;
  if (is_tracing() || !hold_reals(input, weight) || input.dim() != 4 || weight.dim() != 4 ||
      transposed || groups != 1 || input.size(1) != weight.size(1) ||
      !is_within(stride, 1, kLongestStep) || !is_within(padding, 0, kLongestStep) ||
      !is_within(dilation, 1, 1) || !is_within(output_padding, 0, 0) ||
      input.size(2) + (2 * padding.front()) < weight.size(2) ||
      input.size(3) + (2 * padding.back()) < weight.size(3) ||
      (input.suggest_memory_format() != kChannelsLast &&
       weight.suggest_memory_format() != kChannelsLast)) {
    return Method::kLibTorch;
  }
  constexpr int64_t kFewChannels = 4;
  constexpr int64_t kFewestForWinograd = 32;
  if (input.size(1) <= kFewChannels && weight.size(0) >= 16) {
    // Instructions for bf16 gain nothing while writing the output takes most of the time.
    constexpr int64_t kSmallPatch = 32;
    const bool is_small = weight.numel() / weight.size(0) <= kSmallPatch;
    return hold_floats(input) || is_small ? Method::kPatches : Method::kLibTorch;
  }
  // Each thread needs enough pixels to repay transforming the weights, and summing their gradient.
  const auto [narrower, wider] = std::minmax({weight.size(0), weight.size(1)});
  return hold_floats(input) && weight.size(2) == 3 && weight.size(3) == 3 &&
                 is_within(stride, 1, 1) && is_within(padding, 1, 1) &&
                 narrower >= kFewestForWinograd &&
                 input.numel() / input.size(1) >= 2 * wider * at::get_num_threads()
             ? Method::kWinograd
             : Method::kLibTorch;
}

/// Without instructions for bf16, LibTorch convolves it in plain loops.
bool emulates_bf16(const Tensor& input, const Tensor& weight) {
  return hold(at::kBFloat16, input, weight) && !has_bf16() && !is_tracing();
}

Tensor converted(const Tensor& tensor, at::ScalarType type) {
  return tensor.defined() ? tensor.to(type) : tensor;
}

Tensor convolve(const Tensor& input, const Tensor& weight, const MaybeTensor& maybe_bias,
                IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
                IntArrayRef output_padding, int64_t groups) {
  const Tensor bias = maybe_bias.value_or(Tensor());
  const c10::impl::ExcludeDispatchKeyGuard no_casts(c10::DispatchKey::AutocastCPU);
  const Method method =
      method_for(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  if (method == Method::kLibTorch && emulates_bf16(input, weight) &&
      (!bias.defined() || bias.dtype() == input.dtype())) {
    return convolve(input.to(at::kFloat), weight.to(at::kFloat), converted(bias, at::kFloat),
                    stride, padding, dilation, transposed, output_padding, groups)
        .to(at::kBFloat16);
  }
  if (method == Method::kLibTorch ||
      (bias.defined() && !(hold_reals(bias, input) && bias.is_contiguous() &&
                           bias.sizes() == IntArrayRef{weight.size(0)}))) {
    return at::compositeexplicitautograd::convolution(input, weight, maybe_bias, stride, padding,
                                                      dilation, transposed, output_padding, groups);
  }
  return method == Method::kPatches
             ? convolve_patches(input, weight, bias, steps_of(stride), steps_of(padding))
             : convolve_winograd(input.contiguous(kChannelsLast), weight, bias);
}

Gradients convolve_backward(const Tensor& output_gradient, const Tensor& input,
                            const Tensor& weight, at::OptionalIntArrayRef bias_sizes,
                            IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                            bool transposed, IntArrayRef output_padding, int64_t groups,
                            std::array<bool, 3> wanted) {
  const Method method =
      method_for(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  if ((method == Method::kLibTorch || wanted[0]) && emulates_bf16(input, weight)) {
    const auto [first, second, third] = convolve_backward(
        output_gradient.to(at::kFloat), input.to(at::kFloat), weight.to(at::kFloat), bias_sizes,
        stride, padding, dilation, transposed, output_padding, groups, wanted);
    return {converted(first, at::kBFloat16), converted(second, at::kBFloat16),
            converted(third, at::kBFloat16)};
  }
  const auto by_libtorch = [&](std::array<bool, 3> own) {
    return at::compositeexplicitautograd::convolution_backward(
        output_gradient, input, weight, bias_sizes, stride, padding, dilation, transposed,
        output_padding, groups, own);
  };
  const auto output_size = [&](std::size_t axis) {
    const auto dimension = static_cast<int64_t>(2 + axis);
    return 1 + ((input.size(dimension) + (2 * steps_of(padding)[axis]) - weight.size(dimension)) /
                steps_of(stride)[axis]);
  };
  if (method == Method::kLibTorch || !hold_reals(output_gradient, input) ||
      output_gradient.sizes() !=
          IntArrayRef{input.size(0), weight.size(0), output_size(0), output_size(1)}) {
    return by_libtorch(wanted);
  }
  const Tensor gradient = output_gradient.contiguous(kChannelsLast);
  Gradients results;
  auto& [to_input, to_weight, to_bias] = results;
  if (wanted[0]) {
    to_input = method == Method::kPatches ? std::get<0>(by_libtorch({true, false, false}))
                                          : input_gradient_of_winograd(weight, gradient);
  }
  if (wanted[1]) {
    to_weight = method == Method::kPatches
                    ? weight_gradient_of_patches(input, weight, gradient, steps_of(stride),
                                                 steps_of(padding))
                    : weight_gradient_of_winograd(input.contiguous(kChannelsLast), gradient);
  }
  if (wanted[2]) {
    to_bias = gradient.sum({0, 2, 3});
  }
  return results;
}

}  // namespace

void add_convolution(torch::Library& library) {
  library.impl("convolution", TORCH_FN(convolve));
  library.impl("convolution_backward", TORCH_FN(convolve_backward));
}

}  // namespace trainer::cpu_kernels

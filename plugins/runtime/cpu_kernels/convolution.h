#pragma once

// Two ways to turn a 2-D convolution into matrix products. Images are channels-last. There is one
// group, and no dilation.

#include <ATen/core/Tensor.h>

#include <array>

namespace trainer::cpu_kernels {

/// Down, and across.
using Steps = std::array<std::int64_t, 2>;

/// Each output pixel's patch of the input becomes a row of a matrix, a few rows at a time. That
/// fills the vectors when the input has too few channels for oneDNN's kernels to do so. It takes
/// fp32 or bf16.
at::Tensor convolve_patches(const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, Steps stride, Steps padding);
at::Tensor weight_gradient_of_patches(const at::Tensor& input, const at::Tensor& weight,
                                      const at::Tensor& gradient, Steps stride, Steps padding);

/// Winograd's F(2 x 2, 3 x 3), as in Lavin and Gray (2016), for a stride of 1 and a padding of 1,
/// in fp32. It takes 16 multiplications in place of 36. Its only factors are 1 and 1/2, so unlike
/// the forms with larger tiles it is as accurate as the plain sum.
at::Tensor convolve_winograd(const at::Tensor& input, const at::Tensor& weight,
                             const at::Tensor& bias);
at::Tensor input_gradient_of_winograd(const at::Tensor& weight, const at::Tensor& gradient);
at::Tensor weight_gradient_of_winograd(const at::Tensor& input, const at::Tensor& gradient);

}  // namespace trainer::cpu_kernels

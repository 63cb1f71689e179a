#pragma once

#include <ATen/core/Tensor.h>

namespace vision {

/// From [N, C, H, W] to one image, [C, H', W'], as square as it can be.
at::Tensor image_grid(const at::Tensor& images);

}  // namespace vision

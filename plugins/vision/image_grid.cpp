#include "image_grid.h"

#include <torch/torch.h>

namespace vision {

at::Tensor image_grid(const at::Tensor& images) {
  const int64_t count = images.size(0);
  const auto columns = static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(count))));
  const int64_t rows = (count + columns - 1) / columns;
  return torch::constant_pad_nd(images, {1, 1, 1, 1, 0, 0, 0, (rows * columns) - count}, 0.5)
      .unflatten(0, {rows, columns})
      .permute({2, 0, 3, 1, 4})
      .flatten(3)
      .flatten(1, 2);
}

}  // namespace vision

#include "warp.h"

#include <torch/torch.h>

#include <numbers>

namespace vision {

trainer::Batch Warp::apply(const at::Tensor& image, const Figure& figure,
                           trainer::Random& random) const {
  const auto& [left, top, width, height] = figure.box;
  const double radius =
      std::max({width, height, 1.0}) / 2 * margin * random.uniform(1 - scale, 1 + scale);
  const double angle = random.uniform(-rotation, rotation) * std::numbers::pi / 180;
  const double cosine = radius * std::cos(angle);
  const double sine = radius * std::sin(angle);
  const at::Tensor to_source = torch::tensor(
      {{cosine, -sine, left + (width / 2)}, {sine, cosine, top + (height / 2)}}, torch::kFloat);

  const at::Tensor extent = torch::tensor({image.size(2), image.size(1)});
  const at::Tensor grid = torch::affine_grid_generator(to_source.unsqueeze(0), {1, 1, size, size},
                                                       /*align_corners=*/false) *
                              2 / extent -
                          1;
  const at::Tensor crop = torch::nn::functional::grid_sample(
      image.unsqueeze(0), grid,
      torch::nn::functional::GridSampleFuncOptions().align_corners(false))[0];

  const at::Tensor keypoints =
      torch::tensor(figure.keypoints, torch::kFloat).view({std::ssize(figure.keypoints) / 3, 3});
  const at::Tensor target = keypoints.slice(1, 0, 2);
  const at::Tensor joints =
      (target - to_source.select(1, 2)).mm(to_source.slice(1, 0, 2)) / (radius * radius);
  return {{"input", normalize(crop)},
          {"joints", joints},
          {"target", target},
          {"labelled", keypoints.select(1, 2).gt(0)},
          {"visible", keypoints.select(1, 2).gt(0) & joints.abs().le(1).all(1)},
          {"to_source", to_source}};
}

}  // namespace vision

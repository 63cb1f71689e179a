#pragma once

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace standard {

/// The target in the output's shape and type. One number for each sample can be [N] or [N, 1].
/// Anything else must match, since broadcasting would give a number that looks right and is not.
inline torch::Tensor target_like(const torch::Tensor& output, const torch::Tensor& target) {
  const auto is_one_each = [](const torch::Tensor& tensor) {
    return tensor.dim() == 1 || (tensor.dim() == 2 && tensor.size(1) == 1);
  };
  if (output.sizes() == target.sizes()) {
    return target.to(output.scalar_type());
  }
  if (is_one_each(output) && is_one_each(target) && output.numel() == target.numel()) {
    return target.reshape_as(output).to(output.scalar_type());
  }
  throw trainer::SetupError(c10::str(
      "the output has the shape ", output.sizes(), " and the target ", target.sizes(),
      "; they must be the same",
      target.is_floating_point()
          ? ""
          : "\nwhole numbers are taken for classes; for quantities, set target_type = \"real\" in "
            "data.Table, or dtype = \"float32\" in data.Arrays"));
}

}  // namespace standard

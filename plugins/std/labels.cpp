#include "labels.h"

namespace standard {

Labels::Labels(const torch::Tensor& output, const torch::Tensor& given,
               const ComparedClasses& options) {
  const auto classes_last = [&](const torch::Tensor& tensor, int64_t dimensions) {
    return tensor.dim() == dimensions ? tensor.movedim(options.class_dim, -1)
                                      : tensor.unsqueeze(-1);
  };
  // Without a dimension of classes, as in [N] or in a mask's [N, H, W], there is one logit.
  const auto dimensions = std::max<int64_t>({output.dim(), given.dim(), 2});
  logits = classes_last(output, dimensions);
  target = classes_last(given, dimensions);
  const auto places = [](const torch::Tensor& tensor) {
    return tensor.sizes().slice(0, tensor.sizes().size() - 1);
  };
  exclusive = target.size(-1) == 1 && logits.size(-1) > 1;
  if (places(logits) != places(target) || (!exclusive && logits.size(-1) != target.size(-1))) {
    throw trainer::SetupError(c10::str(
        "the output has the shape ", output.sizes(), " and the target ", given.sizes(),
        "; the target must be a class for each row of outputs, or a label for each output"));
  }
  logits = logits.reshape({logits.size(0), -1, logits.size(-1)});
  target = target.reshape({target.size(0), -1, target.size(-1)});
  // A tensor of bytes would compare with -100 as with 156.
  target =
      target.to(target.is_floating_point() || !exclusive ? logits.scalar_type() : torch::kLong);
  counted = target != options.ignore_index;
  target = target * counted;
  if (exclusive) {
    target = target.squeeze(-1);
    counted = counted.squeeze(-1);
  }
}

Labels& Labels::as_binary() {
  if (exclusive && logits.size(-1) == 2) {
    logits = logits.slice(-1, 1) - logits.slice(-1, 0, 1);
    target = target.unsqueeze(-1).to(logits.scalar_type());
    counted = counted.unsqueeze(-1);
    exclusive = false;
  }
  return *this;
}

void Labels::check_range(bool allows_fractions) const {
  const int64_t highest = exclusive ? logits.size(-1) - 1 : 1;
  torch::Tensor valid = (target >= 0) & (target <= highest);
  if (target.is_floating_point() && (exclusive || !allows_fractions)) {
    valid &= target == target.round();
  }
  if (!valid.all().item<bool>()) {
    throw trainer::SetupError(
        c10::str("a target is ", target.masked_select(~valid)[0].item<double>(),
                 exclusive ? c10::str(", and the model has outputs for the classes 0 to ", highest)
                           : ", and a yes-or-no label must be 0 or 1"));
  }
}

}  // namespace standard

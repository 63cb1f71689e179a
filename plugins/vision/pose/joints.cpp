// The loss and the metric for joints. The loss counts those that are in the input. The metric
// counts all that are labelled, or a tighter box would give a better score.

#include <torch/torch.h>

#include "../components.h"

namespace vision {
namespace {

using torch::Tensor;
using trainer::Batch;

Tensor offsets(const Tensor& found, const Tensor& wanted) {
  if (found.size(-2) != wanted.size(-2)) {
    throw trainer::SetupError(c10::str("the model finds ", found.size(-2),
                                       " joints, and the data has ", wanted.size(-2)));
  }
  return found - wanted;
}

class JointLoss : public trainer::Loss {
 public:
  trainer::LossValue compute(const Batch& output, const Batch& batch) override {
    const Tensor& visible = batch["visible"];
    const Tensor errors =
        offsets(output["stages"], batch["joints"].unsqueeze(1)).abs().mean({1, 3});
    const Tensor count = visible.sum(torch::kFloat);
    return {.mean = (errors * visible).sum() / count.clamp_min(1), .weight = count};
  }
};

class JointError : public trainer::Metric, public trainer::Stateless {
 public:
  void update(const Batch& output, const Batch& batch, trainer::Sums& sums) override {
    sums.add("", (offsets(output["output"], batch["target"]).norm(2, -1) * batch["labelled"]).sum(),
             batch["labelled"].sum());
  }
};

}  // namespace

void add_joints(trainer::Registry& registry) {
  registry.add<JointLoss>(
      "joint_loss", "The absolute error of visible joints, over all of an hourglass's stages.");
  registry.add<JointError>("JointError",
                           "The mean distance of labelled joints, in the source image's pixels.");
}

}  // namespace vision

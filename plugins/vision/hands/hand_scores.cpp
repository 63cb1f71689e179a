// The loss and the metric for a model that gives each joint's (u, v, d) in the crop.

#include <torch/torch.h>

#include "../components.h"
#include "cube_crop.h"

namespace vision {
namespace {

using torch::Tensor;
using trainer::Batch;

Tensor found_joints(const Batch& output, const Batch& batch) {
  const Tensor found = output["output"];
  const int64_t joints = batch["target"].size(1);
  if (found.dim() != 3 || found.size(2) != 3) {
    throw trainer::SetupError(c10::str("the model's output has the shape ", found.sizes(),
                                       ", and must be [samples, ", joints, " joints, 3]"));
  }
  if (found.size(1) != joints) {
    throw trainer::SetupError(
        c10::str("the model finds ", found.size(1), " joints, and the data has ", joints));
  }
  return found;
}

struct HandLossOptions {
  std::string kind = "l1";

  static void describe(trainer::Args<HandLossOptions>& args) {
    args.field("kind", &HandLossOptions::kind,
               "How a coordinate's error counts: as its absolute value, as its square, or by "
               "Huber's loss with a delta of 1.")
        .choices({"l1", "l2", "huber"});
  }
};

class HandLoss : public trainer::Loss, public trainer::Stateless {
 public:
  explicit HandLoss(const HandLossOptions& options) : kind_(options.kind) {}

  trainer::LossValue compute(const Batch& output, const Batch& batch) override {
    const Tensor offsets = found_joints(output, batch) - batch["target"];
    // u and v count in the crop's pixels, and d in millimetres.
    const Tensor errors = torch::cat(
        {offsets.slice(2, 0, 2), offsets.slice(2, 2) * (batch["cube"].view({-1, 1, 1}) / 2)}, 2);
    const Tensor count = batch["visible"].sum(torch::kFloat);
    return {.mean = (penalty(errors).mean(2) * batch["visible"]).sum() / count.clamp_min(1),
            .weight = count};
  }

 private:
  Tensor penalty(const Tensor& errors) const {
    if (kind_ == "huber") {
      return torch::huber_loss(errors, torch::zeros_like(errors), at::Reduction::None);
    }
    return kind_ == "l1" ? errors.abs() : errors.square();
  }

  std::string kind_;
};

struct HandErrorOptions {
  std::vector<double> within = {20, 40};
  bool each_joint = false;

  static void describe(trainer::Args<HandErrorOptions>& args) {
    args.field("within", &HandErrorOptions::within,
               "For each of these distances in millimetres, also report the share of frames in "
               "which every joint is that near to its label.")
        .above(0);
    args.field("each_joint", &HandErrorOptions::each_joint, "Also report each joint's mean error.");
  }
};

/// From the frame's (u, v, d) to (x, y, d) in mm.
Tensor in_space(const Tensor& points, const Tensor& cameras) {
  const Tensor camera = cameras.unsqueeze(1);
  const Tensor depth = points.slice(2, 2);
  return torch::cat(
      {(points.slice(2, 0, 2) - camera.slice(2, 2)) * depth / camera.slice(2, 0, 2), depth}, 2);
}

/// Every joint counts, whether the crop shows it or not.
class HandError : public trainer::Metric, public trainer::Stateless {
 public:
  explicit HandError(HandErrorOptions options) : options_(std::move(options)) {}

  void update(const Batch& output, const Batch& batch, trainer::Sums& sums) override {
    const Tensor found = map_points(batch["to_frame"], found_joints(output, batch));
    const Tensor errors =
        (in_space(found, batch["camera"]) - in_space(batch["frame_joints"], batch["camera"]))
            .norm(2, 2);
    const auto frames = static_cast<double>(errors.size(0));
    sums.add("", errors.mean(1).sum(), frames);
    for (const double distance : options_.within) {
      sums.add(c10::str("within_", distance, "mm"), errors.le(distance).all(1).sum(), frames);
    }
    for (int64_t joint = 0; options_.each_joint && joint < errors.size(1); ++joint) {
      sums.add(c10::str("joint_", joint), errors.select(1, joint).sum(), frames);
    }
  }

 private:
  HandErrorOptions options_;
};

}  // namespace

void add_hand_scores(trainer::Registry& registry) {
  registry.add<HandLoss, HandLossOptions>(
      "hand_loss", "TriHorn-Net's loss: the error of the visible joints' coordinates.");
  registry.add<HandError, HandErrorOptions>(
      "HandError",
      "The mean error of a hand's joints in mm, and the share of frames within a distance.");
}

}  // namespace vision

// Writes joints as the field's evaluation scripts read them: a line for each frame, with u, v and d
// of each joint in the frame.

#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <iomanip>

#include "../components.h"
#include "../one_model_trainer.h"
#include "cube_crop.h"

namespace vision {
namespace {

at::Tensor joints_in_frame(const trainer::Batch& output, const trainer::Batch& batch) {
  return map_points(batch["to_frame"], output["output"]).flatten(1);
}

void write_frames(const std::filesystem::path& file, const at::Tensor& frames) {
  std::ofstream out(file);
  out << std::fixed << std::setprecision(3);
  const auto values = frames.accessor<double, 2>();
  for (int64_t frame = 0; frame < values.size(0); ++frame) {
    for (int64_t column = 0; column < values.size(1); ++column) {
      out << values[frame][column] << (column + 1 == values.size(1) ? '\n' : ' ');
    }
  }
  out.close();
  TORCH_CHECK(out, "cannot write ", file.string(), ": ", c10::utils::str_error(errno));
}

class HandPredictions : public trainer::Metric, public trainer::SummarizesTensors {
 public:
  explicit HandPredictions(const trainer::Context& context) : context_(context) {}

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    sums.gather("frame", batch["frame"]);
    sums.gather("joints", joints_in_frame(output, batch));
  }

  trainer::Scores summarize_tensors(const trainer::Batch& merged) const override {
    const at::Tensor numbers = merged["frame"].select(1, 0);
    const at::Tensor counts = merged["frame"].select(1, 1);
    TORCH_CHECK(
        counts.eq(counts[0]).all().item<bool>() && numbers.bincount().max().item<int>() == 1,
        "the validation set must have the frames of one vision.HandDepth, each once");
    if (const auto folder = context_.run_folder(); context_.rank() == 0 && !folder.empty()) {
      // A skipped frame keeps its line, or all later ones would be scored against the wrong labels.
      const at::Tensor joints = merged["joints"].to(torch::kDouble);
      write_frames(folder / ".predictions.txt",
                   joints.new_full({counts[0].item<int64_t>(), joints.size(1)}, NAN)
                       .index_copy_(0, numbers, joints));
      std::filesystem::rename(folder / ".predictions.txt", folder / "predictions.txt");
    }
    return {};
  }

 private:
  trainer::Context context_;
};

class HandPose : public OneModelTrainer {
 public:
  using OneModelTrainer::OneModelTrainer;

  void predict(trainer::Prediction& prediction) override {
    std::vector<at::Tensor> frames;
    prediction.for_each_batch([&](const trainer::Batch& batch) {
      frames.push_back(joints_in_frame(model()(batch), batch).cpu());
    });
    if (!frames.empty()) {
      const at::Tensor all = torch::cat(frames);
      TORCH_CHECK(all.isfinite().all().item<bool>(), "the model's output is not finite");
      write_frames(prediction.output(".txt"), all);
    }
  }
};

}  // namespace

void add_hand_predictions(trainer::Registry& registry) {
  registry.add<HandPredictions>(
      "HandPredictions", "Writes the joints of each validation to the run's predictions.txt.");
  registry.add<HandPose>(
      "HandPose", "Trains as std.Supervised does. Its --predict writes each frame's hand joints.");
}

}  // namespace vision

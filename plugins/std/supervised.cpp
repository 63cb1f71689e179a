#include <c10/util/error.h>
#include <torch/torch.h>

#include <fstream>
#include <iomanip>

#include "components.h"

namespace standard {
namespace {

using trainer::Batch;

/// Nested JSON lists. JSON has no NaN or infinity, so those are null.
void write_json(std::ostream& out, c10::IntArrayRef shape, const double*& value) {
  if (shape.empty()) {
    const double number = *value++;
    std::isfinite(number) ? out << number : out << "null";
    return;
  }
  out << '[';
  for (int64_t index = 0; index < shape.front(); ++index) {
    out << (index == 0 ? "" : ",");
    write_json(out, shape.slice(1), value);
  }
  out << ']';
}

class Supervised : public trainer::Trainer, public trainer::Predicts {
 public:
  explicit Supervised(const trainer::Context& context)
      : model_(context.model()), loss_(context.loss()), optimizer_(context.optimizer()) {}

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) { return loss_(model_(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = model_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  /// A line of JSON for each sample, with the model's "output".
  void predict(trainer::Prediction& prediction) override {
    std::ofstream out;
    int64_t index = 0;
    prediction.for_each_batch([&](const Batch& batch) {
      if (!out.is_open()) {
        out.open(prediction.output(".jsonl"));
        out << std::setprecision(std::numeric_limits<float>::max_digits10);
      }
      const torch::Tensor output =
          model_(batch)["output"].to(torch::kCPU, torch::kDouble).contiguous();
      for (const torch::Tensor& row : output.unbind()) {
        out << "{\"index\":" << index++;
        if (row.dim() == 1 && row.numel() > 1) {
          out << ",\"argmax\":" << row.argmax().item<int64_t>();
        }
        const auto* value = row.const_data_ptr<double>();
        write_json(out << ",\"output\":", row.sizes(), value);
        out << "}\n";
      }
      TORCH_CHECK(out.flush(), "cannot write the results: ", c10::utils::str_error(errno));
    });
  }

 private:
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
};

}  // namespace

void add_supervised(trainer::Registry& registry) {
  registry.add<Supervised>("Supervised", "One model, one loss and one optimizer.");
}

}  // namespace standard

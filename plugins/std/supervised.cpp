#include <torch/torch.h>

#include "components.h"
#include "predictor.h"

namespace standard {
namespace {

using trainer::Batch;

class Supervised : public trainer::Trainer, public trainer::Predicts, public trainer::Stateless {
 public:
  explicit Supervised(const trainer::Context& context)
      : context_(context),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()),
        predictor_(context) {}

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) { return loss_(forward(batch), batch); });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = forward(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  void predict(trainer::Prediction& prediction) override { predictor_.predict(prediction, model_); }

 private:
  Batch forward(const Batch& batch) {
    Batch output = model_(batch);
    if (!std::exchange(has_checked_classes_, true) && output.contains("output") &&
        batch.contains("target") && output["output"].dim() == 2 && batch["target"].dim() == 1) {
      check_classes("training", context_.train_dataset(), output, batch);
      check_classes("validation", context_.validation_dataset(), output, batch);
    }
    return output;
  }

  /// A label that the model has no output for may first come hours into an epoch.
  void check_classes(const char* set, const trainer::Dataset* dataset, const Batch& output,
                     const Batch& batch) const {
    const auto* classes = dynamic_cast<const trainer::HasClasses*>(dataset);
    const int64_t outputs = output["output"].size(1);
    if (classes == nullptr) {
      return;
    }
    if (const int64_t highest = classes->num_classes() - 1;
        highest >= outputs && is_out_of_bounds(highest, output, batch)) {
      throw trainer::SetupError(
          c10::str("the ", set, " set has labels up to ", highest,
                   ", and the model has outputs only for the classes 0 to ", outputs - 1,
                   "\nnumber the classes from 0, or give the model ", highest + 1, " outputs"));
    }
    if (const int64_t named = std::ssize(classes->class_names());
        named > 0 && named < outputs && context_.train_dataset() == nullptr &&
        context_.class_names().empty() && context_.rank() == 0) {
      context_.warn(c10::str(
          "the validation set has ", named, " classes, and the model ", outputs,
          " outputs, whose names were not saved with its weights; if the set lacks a class, the "
          "others have the wrong numbers, and the scores are wrong\nlist the training set's "
          "classes "
          "in validation_dataset.args.classes"));
    }
  }

  /// Only the loss knows whether it ignores or maps such a label. It is asked on the CPU, since on
  /// a GPU the answer would end the process.
  bool is_out_of_bounds(int64_t label, const Batch& output, const Batch& batch) const {
    const auto on_cpu = [](Batch copy) {
      for (const auto& [name, tensor] : trainer::NamedTensors(copy.tensors())) {
        copy.set(name, tensor.detach().cpu());
      }
      return copy;
    };
    Batch trial = on_cpu(batch);
    trial.set("target", torch::full_like(trial["target"], label));
    try {
      loss_(on_cpu(output), trial);
    } catch (const std::exception& error) {
      return std::string_view(error.what()).find("out of bounds") != std::string_view::npos;
    }
    return false;
  }

  trainer::Context context_;
  bool has_checked_classes_ = false;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
  Predictor predictor_;
};

}  // namespace

void add_supervised(trainer::Registry& registry) {
  registry.add<Supervised>("Supervised", "One model, one loss and one optimizer.");
}

}  // namespace standard

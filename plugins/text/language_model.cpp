#include <trainer/output_layer.h>
#include <trainer/pretrained.h>

#include "../common/files.h"
#include "choices/scores.h"
#include "generator.h"

namespace text {
namespace {

using trainer::Batch;

const HasLimits* limits_of(const trainer::Model& model) {
  const auto* adapted = dynamic_cast<const trainer::AdaptsModel*>(&model);
  return dynamic_cast<const HasLimits*>(adapted == nullptr ? &model : &adapted->base());
}

class LanguageModel : public trainer::Trainer, public trainer::Predicts, public trainer::Stateless {
 public:
  LanguageModel(const GeneratorOptions& options, const trainer::Context& context)
      : context_(context),
        model_(context.model()),
        loss_(context.loss()),
        optimizer_(context.optimizer()),
        generator_(options, context, limits_of(*model_)) {
    if (const HasLimits* limits = limits_of(*model_)) {
      require_fit(context.train_dataset(), *limits, context);
      require_fit(context.validation_dataset(), *limits, context);
    }
  }

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) {
      Batch input = batch;
      if (defers_output_layer()) {
        input.set(trainer::OutputLayer::kRequest, at::empty({0}));
      }
      return loss_(forward(input), batch);
    });
  }

  void eval_step(trainer::EvalStep& step) override {
    if (step.batch().contains(kChoiceInput)) {
      score_questions(step, model_);
      if (!step.batch().contains("input")) {
        return;
      }
    }
    const Batch output = forward(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  void predict(trainer::Prediction& prediction) override { generator_.predict(prediction); }

 private:
  /// Leaving out the ignored targets would make a GPU wait for their number.
  bool defers_output_layer() const {
    const auto* loss = dynamic_cast<const trainer::TakesOutputLayer*>(&*loss_);
    return context_.device().is_cpu() && loss != nullptr && loss->takes_output_layer() &&
           dynamic_cast<const trainer::DefersOutputLayer*>(&*model_) != nullptr;
  }

  Batch forward(const Batch& batch) {
    if (batch.contains("positions") && !std::exchange(has_seen_packing_, true) &&
        limits_of(*model_) == nullptr) {
      common::warn_once(
          context_,
          "the examples are packed, so they see each other unless the model takes the batch's "
          "\"positions\" to keep them apart\nif it does not, set pack = false in the datasets' "
          "args");
    }
    return model_(batch);
  }

  trainer::Context context_;
  bool has_seen_packing_ = false;
  trainer::ModelRef model_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
  Generator generator_;
};

}  // namespace

void add_language_model(trainer::Registry& registry) {
  registry.add<LanguageModel, GeneratorOptions>("LanguageModel",
                                                "Trains on the next token, and continues prompts.");
}

}  // namespace text

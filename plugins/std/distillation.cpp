#include <torch/torch.h>

#include "../common/ignored_class.h"
#include "components.h"
#include "predictor.h"

namespace standard {
namespace {

using trainer::Batch;

struct DistillationOptions {
  std::string student = "student";
  std::string teacher = "teacher";
  double temperature = 2;
  double alpha = 0.5;
  int64_t class_dim = -1;
  int64_t ignore_index = common::kIgnoredClass;

  static void describe(trainer::Args<DistillationOptions>& args) {
    using O = DistillationOptions;
    args.field("student", &O::student, "The name of the model that learns, under [models].");
    args.field("teacher", &O::teacher,
               "The name of the model that it learns from, under [models].");
    args.field("temperature", &O::temperature,
               "Both models' logits are divided by this before they are compared.")
        .above(0);
    args.field("alpha", &O::alpha,
               "The share of the loss that comes from the teacher. The rest is [loss_function].")
        .min(0)
        .max(1);
    args.field("class_dim", &O::class_dim, "The dimension of the logits that has the classes.");
    args.field("ignore_index", &O::ignore_index,
               "Nothing is learnt from the teacher where the target has this value. Give it that "
               "of the loss.");
  }
};

/// Hinton, Vinyals and Dean's loss. Validation scores the student alone.
class Distillation : public trainer::Trainer, public trainer::Predicts, public trainer::Stateless {
 public:
  Distillation(const DistillationOptions& options, const trainer::Context& context)
      : options_(options),
        student_(context.model(options.student)),
        teacher_(context.model(options.teacher)),
        loss_(context.loss()),
        optimizer_(context.optimizer()),
        predictor_(context) {
    TORCH_CHECK(&*student_ != &*teacher_, "the student and the teacher must be two models");
    teacher_->eval();
    for (const torch::Tensor& parameter : teacher_->parameters()) {
      parameter.requires_grad_(false);
    }
  }

  void train_step(trainer::TrainStep& step) override {
    step.optimize(optimizer_, [&](const Batch& batch) {
      const torch::Tensor taught = [&] {
        const torch::NoGradGuard no_grad;
        return teacher_(batch)["output"];
      }();
      const Batch output = student_(batch);
      trainer::LossValue loss = loss_(output, batch);
      const torch::Tensor soft = divergence(output["output"], taught, batch);
      loss.terms.emplace_back("labels", loss.mean);
      loss.terms.emplace_back("teacher", soft);
      loss.mean = ((1 - options_.alpha) * loss.mean) + (options_.alpha * soft);
      return loss;
    });
  }

  void eval_step(trainer::EvalStep& step) override {
    const Batch output = student_(step.batch());
    step.add_loss(loss_(output, step.batch()));
    step.score(output);
  }

  void predict(trainer::Prediction& prediction) override {
    predictor_.predict(prediction, student_);
  }

 private:
  /// The mean over the samples, tokens or pixels whose target counts.
  torch::Tensor divergence(const torch::Tensor& learnt, const torch::Tensor& taught,
                           const Batch& batch) const {
    const int64_t classes = options_.class_dim;
    if (learnt.sizes() != taught.sizes() || learnt.dim() < 2 || learnt.size(classes) < 2) {
      throw trainer::SetupError(c10::str("the student's output is ", learnt.sizes(),
                                         " and the teacher's ", taught.sizes(),
                                         "; both need a logit for each of the same classes"));
    }
    const auto softened = [&](const torch::Tensor& logits) {
      return (logits.to(torch::kFloat) / options_.temperature).log_softmax(classes);
    };
    const torch::Tensor each =
        torch::kl_div(softened(learnt), softened(taught), at::Reduction::None, /*log_target=*/true)
            .sum(classes) *
        (options_.temperature * options_.temperature);
    const torch::Tensor target = batch.contains("target") ? batch["target"] : torch::Tensor();
    if (!target.defined() || target.is_floating_point() || target.sizes() == learnt.sizes()) {
      return each.mean();
    }
    if (target.squeeze().sizes() != each.squeeze().sizes()) {
      throw trainer::SetupError(c10::str("the logits are ", learnt.sizes(), " and the targets ",
                                         target.sizes(), "; set args.class_dim"));
    }
    const torch::Tensor counts = target.view_as(each).to(torch::kLong) != options_.ignore_index;
    return (each * counts).sum() / counts.sum().clamp_min(1);
  }

  DistillationOptions options_;
  trainer::ModelRef student_;
  trainer::ModelRef teacher_;
  trainer::LossRef loss_;
  trainer::OptimizerRef optimizer_;
  Predictor predictor_;
};

}  // namespace

void add_distillation(trainer::Registry& registry) {
  registry.add<Distillation, DistillationOptions>(
      "Distillation", "Trains a student on the labels and on a frozen teacher's predictions.");
}

}  // namespace standard

#include <torch/torch.h>
#include <trainer/output_layer.h>

#include "chunked_cross_entropy.h"
#include "components.h"
#include "labels.h"
#include "output_layer_entropy.h"
#include "real_targets.h"

namespace standard {
namespace {

using trainer::Batch;
using trainer::LossValue;

struct CrossEntropyOptions : ComparedClasses {
  double label_smoothing = 0;
  std::vector<double> weight;

  static void describe(trainer::Args<CrossEntropyOptions>& args) {
    using O = CrossEntropyOptions;
    args.field("label_smoothing", &O::label_smoothing,
               "The share of each target that is spread evenly over all classes.")
        .min(0)
        .max(1);
    args.field("weight", &O::weight,
               "A weight for each class, by which the loss of its samples is multiplied.")
        .min(0);
    ComparedClasses::describe(args);
  }
};

class CrossEntropy : public trainer::Loss, public trainer::TakesOutputLayer {
 public:
  CrossEntropy(CrossEntropyOptions options, const trainer::Context& context)
      : options_(std::move(options)) {
    if (!options_.weight.empty()) {
      class_weights_ =
          torch::tensor(options_.weight, torch::dtype(torch::kFloat).device(context.device()));
    }
  }

  bool takes_output_layer() const override { return options_.output == "output" && is_plain(); }

  LossValue compute(const Batch& output, const Batch& batch) override {
    if (const auto layer = trainer::OutputLayer::find_in(output)) {
      return of_output_layer(*layer, batch);
    }
    if (const torch::Tensor logits = output[options_.output], target = batch[options_.target];
        is_worth_chunks(logits, target)) {
      const torch::Tensor classes = target.flatten();
      const torch::Tensor weight = weight_of(classes);
      return {.mean = ChunkedCrossEntropy::apply(logits.flatten(0, -2), classes,
                                                 options_.ignore_index) /
                      weight.clamp_min(1e-12),
              .weight = weight};
    }
    const torch::Tensor scores = in_full_precision(output[options_.output]);
    const torch::Tensor given = target_for(scores, batch[options_.target]);
    if (const int64_t count = count_on_cpu(scores, given); count > 0) {
      return {.mean = at::cross_entropy_loss(scores, given, {}, at::Reduction::Mean,
                                             options_.ignore_index, options_.label_smoothing),
              .weight = torch::scalar_tensor(count, scores.options())};
    }
    torch::Tensor logits = scores.movedim(options_.class_dim, 1);
    const bool probabilities = given.is_floating_point() && given.dim() == logits.dim();
    TORCH_CHECK(probabilities || !given.is_floating_point(), "the targets are reals of shape ",
                given.sizes(), "; give class numbers as integers, or a probability for each class");
    torch::Tensor target =
        probabilities ? given.movedim(options_.class_dim, 1) : given.to(torch::kLong);
    // With the classes last, as for tokens, rows spare the kernel a transposed copy each way.
    if (const torch::Tensor rows = scores.movedim(options_.class_dim, -1);
        logits.dim() > 2 && rows.is_contiguous() &&
        target.sizes() == rows.sizes().slice(0, rows.sizes().size() - 1)) {
      logits = rows.flatten(0, -2);
      target = target.flatten();
    }
    const torch::Tensor total = at::cross_entropy_loss(
        logits, target, class_weights_, at::Reduction::Sum,
        probabilities ? -100 : options_.ignore_index, options_.label_smoothing);
    const torch::Tensor weight =
        probabilities ? torch::scalar_tensor(logits.numel() / logits.size(1), total.options())
                      : weight_of(target);
    // With every target ignored the mean is 0, where PyTorch's is a NaN.
    return {.mean = total / weight.clamp_min(1e-12), .weight = weight};
  }

 private:
  /// Whether it is the usual loss of a language model.
  bool is_plain() const {
    return (options_.class_dim == -1 || options_.class_dim == 2) && options_.label_smoothing == 0 &&
           !class_weights_.defined();
  }

  /// Whether there is a class for each of the [B, T] rows.
  static bool labels_rows(const torch::Tensor& target, const torch::Tensor& rows) {
    return rows.dim() == 3 && target.scalar_type() == torch::kLong &&
           target.sizes() == rows.sizes().slice(0, 2);
  }

  bool is_worth_chunks(const torch::Tensor& logits, const torch::Tensor& target) const {
    return logits.numel() >= ChunkedCrossEntropy::kFewestLogits && is_plain() &&
           labels_rows(target, logits) && logits.size(2) > 1 &&
           logits.scalar_type() != torch::kDouble;
  }

  LossValue of_output_layer(const trainer::OutputLayer& layer, const Batch& batch) {
    // Fewer logits than this stay in the cache anyway.
    constexpr int64_t kFewestLogits = int64_t{1} << 18U;
    const torch::Tensor target = batch[options_.target];
    if (!is_plain() || !labels_rows(target, layer.input) || !target.is_cpu() ||
        layer.weight.dim() != 2 || layer.weight.size(0) < 2 ||
        (layer.bias.defined() && layer.bias.sizes() != layer.weight.sizes().slice(0, 1)) ||
        target.numel() * layer.weight.size(0) < kFewestLogits) {
      return compute({{options_.output, logits_of(layer)}}, batch);
    }
    const torch::Tensor weight = weight_of(target);
    return {.mean = summed_cross_entropy(layer, target, options_.ignore_index) /
                    weight.clamp_min(1e-12),
            .weight = weight};
  }

  /// Integers may also come as a column of classes, [N, 1], or one-hot.
  torch::Tensor target_for(const torch::Tensor& scores, const torch::Tensor& target) const {
    if (scores.dim() > 1 && scores.size(options_.class_dim) == 1) {
      throw trainer::SetupError(
          "the model has one output, whose cross-entropy is always 0\nfor classes, give it an "
          "output for each, and make sure that the targets are integers; for one logit, use "
          "std.binary_cross_entropy, and for a quantity, std.mse_loss");
    }
    if (target.is_floating_point() || target.dim() != scores.dim()) {
      return target;
    }
    return target.sizes() == scores.sizes() ? target.to(scores.scalar_type())
                                            : target.squeeze(options_.class_dim);
  }

  /// The number of targets that count, for a classifier's [N, C] output on a CPU, and otherwise 0.
  /// There the general way's small operations double the loss's time, which adds about 5% to the
  /// step of a small MLP.
  int64_t count_on_cpu(const torch::Tensor& scores, const torch::Tensor& target) const {
    if (scores.dim() != 2 || std::abs(options_.class_dim) != 1 || class_weights_.defined() ||
        !target.is_cpu() || target.scalar_type() != torch::kLong || !target.is_contiguous()) {
      return 0;
    }
    const auto* first = target.const_data_ptr<int64_t>();
    return target.numel() - std::count(first, first + target.numel(), options_.ignore_index);
  }

  torch::Tensor weight_of(const torch::Tensor& target) const {
    const torch::Tensor counted = target != options_.ignore_index;
    return class_weights_.defined() ? (class_weights_.take(target * counted) * counted).sum()
                                    : counted.sum(torch::kFloat);
  }

  CrossEntropyOptions options_;
  torch::Tensor class_weights_;
};

/// A mean over elements.
class Distance : public trainer::Loss {
 public:
  explicit Distance(Compared names) : names_(std::move(names)) {}

  LossValue compute(const Batch& output, const Batch& batch) final {
    const torch::Tensor estimate = in_full_precision(output[names_.output]);
    return {.mean = mean_distance(estimate, target_like(estimate, batch[names_.target])),
            .weight = torch::scalar_tensor(estimate.numel(), estimate.options())};
  }

 private:
  virtual torch::Tensor mean_distance(const torch::Tensor& estimate,
                                      const torch::Tensor& target) const = 0;

  Compared names_;
};

class Squared : public Distance {
 public:
  using Distance::Distance;

 private:
  torch::Tensor mean_distance(const torch::Tensor& estimate,
                              const torch::Tensor& target) const override {
    return torch::mse_loss(estimate, target);
  }
};

class Absolute : public Distance {
 public:
  using Distance::Distance;

 private:
  torch::Tensor mean_distance(const torch::Tensor& estimate,
                              const torch::Tensor& target) const override {
    return torch::l1_loss(estimate, target);
  }
};

struct HuberOptions : Compared {
  double delta = 1;

  static void describe(trainer::Args<HuberOptions>& args) {
    args.field("delta", &HuberOptions::delta,
               "The error at which the loss turns from squared to linear.")
        .above(0);
    Compared::describe(args);
  }
};

class Huber : public Distance {
 public:
  explicit Huber(const HuberOptions& options) : Distance(options), delta_(options.delta) {}

 private:
  torch::Tensor mean_distance(const torch::Tensor& estimate,
                              const torch::Tensor& target) const override {
    return torch::huber_loss(estimate, target, at::Reduction::Mean, delta_);
  }

  double delta_;
};

struct ModelLossOptions {
  std::string output = "loss";
  std::optional<std::string> weight;

  static void describe(trainer::Args<ModelLossOptions>& args) {
    args.field("output", &ModelLossOptions::output,
               "The name of the model's output that is its loss, as a mean over the batch.");
    args.field("weight", &ModelLossOptions::weight,
               "The name of the model's output that says how many things, such as tokens, its loss "
               "is the mean of. Without it, that is the number of samples.");
  }
};

class ModelLoss : public trainer::Loss {
 public:
  explicit ModelLoss(ModelLossOptions options) : options_(std::move(options)) {}

  LossValue compute(const Batch& output, const Batch& /*batch*/) override {
    return {.mean = in_full_precision(output[options_.output]),
            .weight = options_.weight ? output[*options_.weight].detach() : torch::Tensor()};
  }

 private:
  ModelLossOptions options_;
};

}  // namespace

void add_losses(trainer::Registry& registry) {
  registry.add<CrossEntropy, CrossEntropyOptions>("cross_entropy",
                                                  "Logits against class numbers or probabilities.");
  registry.add<Squared, Compared>("mse_loss", "Mean squared error.");
  registry.add<Absolute, Compared>("l1_loss", "Mean absolute error.");
  registry.add<Huber, HuberOptions>("huber_loss", "Squared error near zero, and absolute beyond.");
  registry.add<ModelLoss, ModelLossOptions>("model_loss",
                                            "The loss that the model itself returns.");
}

}  // namespace standard

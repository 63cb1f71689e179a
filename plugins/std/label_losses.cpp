// Losses for yes-or-no labels, for unequal classes, and for masks.

#include "components.h"
#include "labels.h"

namespace standard {
namespace {

using torch::Tensor;
using trainer::Batch;
using trainer::LossValue;

class LabelLoss : public trainer::Loss, public trainer::AppliesSigmoid {
 public:
  bool applies_sigmoid() const final { return true; }

 protected:
  explicit LabelLoss(ComparedClasses names) : names_(std::move(names)) {}

  Labels read(const Batch& output, const Batch& batch, bool two_classes_are_binary) {
    Labels labels(in_full_precision(output[names_.output]), batch[names_.target], names_);
    check_(two_classes_are_binary ? labels.as_binary() : labels);
    return labels;
  }

  /// With every target ignored, the mean is 0.
  static LossValue mean_of(const Tensor& losses, const Tensor& counted) {
    const Tensor count = counted.sum(losses.scalar_type());
    return {.mean = (losses * counted).sum() / count.clamp_min(1), .weight = count};
  }

 private:
  ComparedClasses names_;
  RangeCheck check_;
};

/// A list of one weight, or of one for each label or class.
class LabelWeights {
 public:
  LabelWeights(const char* name, const std::vector<double>& values, const trainer::Context& context)
      : name_(name) {
    if (!values.empty()) {
      values_ = torch::tensor(values, torch::dtype(torch::kFloat).device(context.device()));
    }
  }

  /// It is undefined if none were given.
  Tensor of(const Labels& labels) const {
    const int64_t count = labels.logits.size(-1);
    if (values_.defined() && values_.numel() != 1 && values_.numel() != count) {
      throw trainer::SetupError(c10::str(name_, " has ", values_.numel(), " values, and there ",
                                         count == 1 ? "is " : "are ", count,
                                         labels.exclusive ? " classes" : " yes-or-no label(s)"));
    }
    return values_.defined() ? values_.expand({count}) : values_;
  }

 private:
  const char* name_;
  Tensor values_;
};

struct BinaryOptions : ComparedClasses {
  std::vector<double> pos_weight;
  std::vector<double> weight;

  static void describe(trainer::Args<BinaryOptions>& args) {
    args.field("pos_weight", &BinaryOptions::pos_weight,
               "The loss of a positive target is multiplied by this. Give one value, or one for "
               "each label.")
        .min(0);
    args.field("weight", &BinaryOptions::weight,
               "A weight for each label, by which its loss is multiplied.")
        .min(0);
    ComparedClasses::describe(args);
  }
};

class BinaryCrossEntropy : public LabelLoss {
 public:
  BinaryCrossEntropy(const BinaryOptions& options, const trainer::Context& context)
      : LabelLoss(options),
        pos_weight_("pos_weight", options.pos_weight, context),
        weight_("weight", options.weight, context) {}

  LossValue compute(const Batch& output, const Batch& batch) override {
    const Labels labels = read(output, batch, /*two_classes_are_binary=*/true);
    if (labels.exclusive) {
      throw trainer::SetupError(
          c10::str("the model has ", labels.logits.size(-1),
                   " outputs for one target; for more than two classes, use std.cross_entropy"));
    }
    return mean_of(
        at::binary_cross_entropy_with_logits(labels.logits, labels.target, weight_.of(labels),
                                             pos_weight_.of(labels), at::Reduction::None),
        labels.counted);
  }

 private:
  LabelWeights pos_weight_;
  LabelWeights weight_;
};

struct FocalOptions : ComparedClasses {
  double gamma = 2;
  std::optional<double> alpha = 0.25;
  std::vector<double> weight;

  static void describe(trainer::Args<FocalOptions>& args) {
    args.field("gamma", &FocalOptions::gamma,
               "The higher this is, the less the easy samples count. 0 gives the cross-entropy.")
        .min(0);
    args.field("alpha", &FocalOptions::alpha,
               "For two classes and for yes-or-no labels, the weight of positive targets. Negative "
               "ones get the rest of 1.")
        .min(0)
        .max(1);
    args.field("weight", &FocalOptions::weight,
               "A weight for each yes-or-no label, or for each of more than two classes.")
        .min(0);
    ComparedClasses::describe(args);
  }
};

class Focal : public LabelLoss {
 public:
  Focal(const FocalOptions& options, const trainer::Context& context)
      : LabelLoss(options),
        gamma_(options.gamma),
        alpha_(options.alpha),
        weight_("weight", options.weight, context) {}

  LossValue compute(const Batch& output, const Batch& batch) override {
    const Labels labels = read(output, batch, /*two_classes_are_binary=*/true);
    const Tensor weight = weight_.of(labels);
    if (labels.exclusive) {
      const Tensor target = labels.target.to(torch::kLong);
      const Tensor log_hit =
          labels.logits.log_softmax(-1).gather(-1, target.unsqueeze(-1)).squeeze(-1);
      const Tensor losses = -log_hit * emphasis(-log_hit.expm1());
      return mean_of(weight.defined() ? losses * weight.take(target) : losses, labels.counted);
    }
    const Tensor& yes = labels.target;
    Tensor losses =
        at::binary_cross_entropy_with_logits(labels.logits, yes, weight, {}, at::Reduction::None) *
        emphasis((labels.logits.neg().sigmoid() * yes) + (labels.logits.sigmoid() * (1 - yes)));
    if (alpha_) {
      losses = losses * ((*alpha_ * yes) + ((1 - *alpha_) * (1 - yes)));
    }
    return mean_of(losses, labels.counted);
  }

 private:
  /// At 0, a power below 1 would have no finite gradient.
  Tensor emphasis(const Tensor& miss) const { return miss.clamp_min(1e-20).pow(gamma_); }

  double gamma_;
  std::optional<double> alpha_;
  LabelWeights weight_;
};

struct DiceOptions : ComparedClasses {
  double smooth = 1;
  bool include_background = true;

  static void describe(trainer::Args<DiceOptions>& args) {
    args.field("smooth", &DiceOptions::smooth,
               "Added to the numerator and the denominator of the Dice score, which keeps it "
               "defined for an absent class.")
        .above(0);
    args.field("include_background", &DiceOptions::include_background,
               "Whether class 0 counts, if each pixel has one of several classes.");
    ComparedClasses::describe(args);
  }
};

/// Each sample has its own score, so the loss does not depend on how a batch is split.
class Dice : public LabelLoss {
 public:
  explicit Dice(const DiceOptions& options) : LabelLoss(options), options_(options) {}

  LossValue compute(const Batch& output, const Batch& batch) override {
    const Labels labels = read(output, batch, /*two_classes_are_binary=*/false);
    Tensor shares = labels.exclusive ? labels.logits.softmax(-1) : labels.logits.sigmoid();
    Tensor target = labels.target;
    Tensor counted = labels.counted;
    if (labels.exclusive) {
      const int64_t first = options_.include_background ? 0 : 1;
      target = target.unsqueeze(-1) == torch::arange(first, shares.size(-1), target.options());
      shares = shares.slice(-1, first);
      counted = counted.unsqueeze(-1);
    }
    shares = shares * counted;
    target = target.to(shares.scalar_type()) * counted;
    const Tensor scores = ((2 * (shares * target).sum(1)) + options_.smooth) /
                          (shares.sum(1) + target.sum(1) + options_.smooth);
    return mean_of(1 - scores, counted.any(1).expand_as(scores));
  }

 private:
  DiceOptions options_;
};

}  // namespace

void add_label_losses(trainer::Registry& registry) {
  registry.add<BinaryCrossEntropy, BinaryOptions>(
      "binary_cross_entropy", "Logits against two classes, or against yes-or-no labels.");
  registry.add<Focal, FocalOptions>("focal_loss", "A cross-entropy that stresses hard samples.");
  registry.add<Dice, DiceOptions>("dice_loss",
                                  "One minus the overlap of predicted and true masks.");
}

}  // namespace standard

#include <torch/torch.h>

#include "components.h"
#include "labels.h"

namespace standard {
namespace {

struct AccuracyOptions : ComparedClasses {
  int64_t top_k = 1;

  static void describe(trainer::Args<AccuracyOptions>& args) {
    args.field("top_k", &AccuracyOptions::top_k,
               "A guess counts as right if the target is among this many highest scores.")
        .min(1);
    ComparedClasses::describe(args);
  }
};

class Accuracy : public trainer::Metric, public trainer::Stateless {
 public:
  explicit Accuracy(AccuracyOptions options) : options_(std::move(options)) {}

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    if (const torch::Tensor logits = output[options_.output];
        options_.top_k == 1 && (logits.dim() == 1 || logits.size(options_.class_dim) == 1)) {
      const Labels labels(in_full_precision(logits), batch[options_.target], options_);
      labels.check_range(/*allows_fractions=*/false);
      sums.add("", (((labels.logits > 0) == (labels.target > 0)) & labels.counted).sum(),
               labels.counted.sum());
      return;
    }
    const torch::Tensor scores = output[options_.output].movedim(options_.class_dim, -1);
    torch::Tensor target = batch[options_.target];
    if (target.dim() == scores.dim()) {
      target = classes_in(target);
    }
    TORCH_CHECK(target.sizes() == scores.sizes().slice(0, scores.sizes().size() - 1), "the output ",
                output[options_.output].sizes(), " does not fit the target ", target.sizes());
    TORCH_CHECK(options_.top_k <= scores.size(-1), "top_k is ", options_.top_k,
                ", and the output has only ", scores.size(-1), " classes");
    const torch::Tensor guesses = options_.top_k == 1 ? scores.argmax(-1, /*keepdim=*/true)
                                                      : std::get<1>(scores.topk(options_.top_k));
    const torch::Tensor counted = target != options_.ignore_index;
    sums.add("", ((guesses == target.unsqueeze(-1)).any(-1) & counted).sum(), counted.sum());
  }

 private:
  /// From a column of classes, or from a probability for each class.
  torch::Tensor classes_in(const torch::Tensor& target) const {
    if (target.size(options_.class_dim) == 1) {
      return target.squeeze(options_.class_dim);
    }
    if ((((target == 0) | (target == 1)).all() & (target.sum(options_.class_dim) > 1).any())
            .item<bool>()) {
      throw trainer::SetupError(
          "a sample has several labels, and an accuracy needs one class; use std.F1");
    }
    return target.argmax(options_.class_dim);
  }

  AccuracyOptions options_;
};

}  // namespace

void add_accuracy(trainer::Registry& registry) {
  registry.add<Accuracy, AccuracyOptions>(
      "Accuracy", "The share of right guesses, top-1 or top-k, from 0 to 1.");
}

}  // namespace standard

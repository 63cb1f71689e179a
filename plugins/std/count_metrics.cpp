// Scores that follow from each class's numbers of hits, guesses and true cases.

#include "components.h"
#include "labels.h"

namespace standard {
namespace {

using torch::Tensor;

struct CountOptions : ComparedClasses {
  std::string average = "auto";
  double threshold = 0.5;

  static void describe(trainer::Args<CountOptions>& args) {
    args.field("average", &CountOptions::average,
               "How the scores of the classes become one: their mean (macro), their mean by "
               "numbers of true cases (weighted), or the score of all decisions together (micro). "
               "With auto, two classes give the score of class 1, and more give the mean.")
        .choices({"auto", "macro", "weighted", "micro"});
    args.field("threshold", &CountOptions::threshold,
               "For two classes and for yes-or-no labels, a probability above this is a yes.")
        .above(0)
        .below(1);
    ComparedClasses::describe(args);
  }
};

/// A score's numerator and denominator.
using Ratio = std::pair<Tensor, Tensor> (*)(const Tensor& hits, const Tensor& guesses,
                                            const Tensor& cases);

std::pair<Tensor, Tensor> f1(const Tensor& hits, const Tensor& guesses, const Tensor& cases) {
  return {2 * hits, guesses + cases};
}
std::pair<Tensor, Tensor> iou(const Tensor& hits, const Tensor& guesses, const Tensor& cases) {
  return {hits, guesses + cases - hits};
}
std::pair<Tensor, Tensor> precision(const Tensor& hits, const Tensor& guesses,
                                    const Tensor& /*cases*/) {
  return {hits, guesses};
}
std::pair<Tensor, Tensor> recall(const Tensor& hits, const Tensor& /*guesses*/,
                                 const Tensor& cases) {
  return {hits, cases};
}

/// [3, classes]: the hits, the guesses and the true cases.
Tensor count_classes(const Tensor& guess, const Tensor& target, const Tensor& counted,
                     int64_t classes) {
  const auto count = [&](const Tensor& numbers, const Tensor& included) {
    const Tensor index = numbers.flatten().to(torch::kLong);
    return index.new_zeros({classes}).index_add_(0, index, included.flatten().to(torch::kLong));
  };
  return torch::stack(
      {count(target, counted & (guess == target)), count(guess, counted), count(target, counted)});
}

template <Ratio kRatio>
class Counted : public trainer::Metric,
                public trainer::SummarizesTensors,
                public trainer::Stateless {
 public:
  explicit Counted(CountOptions options) : options_(std::move(options)) {}

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    Labels labels(in_full_precision(output[options_.output]), batch[options_.target], options_);
    labels.as_binary().check_range(/*allows_fractions=*/false);
    sums.add_tensor("not a number", labels.logits.isnan().sum());
    const int64_t count = labels.logits.size(-1);
    if (labels.exclusive) {
      sums.add_tensor(
          "classes", count_classes(labels.logits.argmax(-1), labels.target, labels.counted, count));
      return;
    }
    const Tensor yes =
        (labels.logits > std::log(options_.threshold / (1 - options_.threshold))) & labels.counted;
    const Tensor cases = labels.target > 0;
    if (count == 1) {
      sums.add_tensor("classes", count_classes(yes, cases, labels.counted, 2));
    } else {
      sums.add_tensor("labels", torch::stack({yes & cases, yes, cases}).sum({1, 2}));
    }
  }

  /// As in scikit-learn, 0 / 0 is 0, and a class that is neither guessed nor true is left out.
  trainer::Scores summarize_tensors(const trainer::Batch& merged) const override {
    if (merged["not a number"].item<int64_t>() > 0) {
      return {{"", NAN}};
    }
    const bool exclusive = merged.contains("classes");
    Tensor counts = merged[exclusive ? "classes" : "labels"].to(torch::kDouble);
    if (options_.average == "micro") {
      counts = counts.sum(1, /*keepdim=*/true);
    } else if (exclusive && counts.size(1) == 2 && options_.average == "auto") {
      counts = counts.slice(1, 1);
    } else if (exclusive) {
      counts = counts.index_select(1, counts.sum(0).nonzero().flatten());
    }
    const auto [above, below] = kRatio(counts[0], counts[1], counts[2]);
    const Tensor scores = above / below.clamp_min(1);
    const Tensor score = options_.average == "weighted"
                             ? (scores * counts[2]).sum() / counts[2].sum().clamp_min(1)
                             : scores.mean();
    return {{"", score.item<double>()}};
  }

 private:
  CountOptions options_;
};

}  // namespace

void add_count_metrics(trainer::Registry& registry) {
  registry.add<Counted<f1>, CountOptions>("F1", "The harmonic mean of precision and recall.");
  registry.add<Counted<precision>, CountOptions>("Precision",
                                                 "The share of a class's guesses that are right.");
  registry.add<Counted<recall>, CountOptions>("Recall",
                                              "The share of a class's true cases that are found.");
  registry.add<Counted<iou>, CountOptions>(
      "IoU", "The intersection over the union of guesses and true cases, as for masks.");
}

}  // namespace standard

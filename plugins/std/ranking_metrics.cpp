// Scores of how well the outputs rank the samples. They need all of them at once.

#include "components.h"
#include "labels.h"

namespace standard {
namespace {

using torch::Tensor;

struct RankingOptions : ComparedClasses {
  std::string average = "macro";

  static void describe(trainer::Args<RankingOptions>& args) {
    args.field("average", &RankingOptions::average,
               "How the scores of several classes or labels become one: their mean, their mean by "
               "numbers of positives, or the score of all decisions together.")
        .choices({"macro", "weighted", "micro"});
    ComparedClasses::describe(args);
  }
};

/// The areas under one label's ROC curve and precision-recall curve.
struct Areas {
  double positives = 0;
  /// NaN unless there are both positives and negatives.
  double roc = 0;
  /// 0 without positives, as in scikit-learn.
  double precision = 0;

  /// Targets below 0 are left out.
  Areas(const Tensor& scores, const Tensor& targets) {
    const Tensor counted = targets >= 0;
    const auto [sorted, order] = scores.masked_select(counted).sort(0, /*descending=*/true);
    const Tensor labels = targets.masked_select(counted).take(order);
    const auto* score = sorted.const_data_ptr<double>();
    const auto* label = labels.const_data_ptr<int8_t>();
    double negatives = 0;
    // Samples with the same score pass the threshold together.
    for (int64_t at = 0, first = 0; at < sorted.numel(); first = at) {
      double hits = 0;
      for (; at < sorted.numel() && score[at] == score[first]; ++at) {
        hits += label[at];
      }
      const double misses = static_cast<double>(at - first) - hits;
      roc += misses * (positives + (hits / 2));
      positives += hits;
      negatives += misses;
      precision += hits * positives / (positives + negatives);
    }
    roc /= positives * negatives;
    precision /= std::max(positives, 1.0);
  }
};

template <double Areas::* kArea>
class Ranking : public trainer::Metric,
                public trainer::SummarizesTensors,
                public trainer::Stateless {
 public:
  explicit Ranking(RankingOptions options) : options_(std::move(options)) {}

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    Labels labels(output[options_.output].to(torch::kDouble), batch[options_.target], options_);
    labels.as_binary().check_range(/*allows_fractions=*/false);
    const Tensor target = labels.target.masked_fill(~labels.counted, -1).flatten(0, 1);
    sums.gather("logits", labels.logits.flatten(0, 1));
    sums.gather(labels.exclusive ? "classes" : "labels",
                target.to(labels.exclusive ? torch::kLong : torch::kChar));
  }

  trainer::Scores summarize_tensors(const trainer::Batch& merged) const override {
    const bool exclusive = merged.contains("classes");
    // A sigmoid would keep the order, and round distinct logits to ties.
    const Tensor scores = exclusive ? merged["logits"].softmax(1) : merged["logits"];
    if (scores.isnan().any().item<bool>()) {
      return {{"", NAN}};
    }
    const Tensor labels =
        exclusive ? one_label_each(merged["classes"], scores.size(1)) : merged["labels"];
    if (options_.average == "micro") {
      return {{"", Areas(scores.flatten(), labels.flatten()).*kArea}};
    }
    double total = 0;
    double weights = 0;
    for (int64_t column = 0; column < scores.size(1); ++column) {
      const Areas areas(scores.select(1, column), labels.select(1, column));
      if (!std::isnan(areas.*kArea) && (areas.positives > 0 || !exclusive)) {
        const double weight =
            options_.average == "weighted" && scores.size(1) > 1 ? areas.positives : 1;
        total += weight * areas.*kArea;
        weights += weight;
      }
    }
    return {{"", total / weights}};
  }

 private:
  static Tensor one_label_each(const Tensor& classes, int64_t count) {
    const Tensor column = classes.unsqueeze(1);
    return (column == torch::arange(count)).to(torch::kChar).masked_fill(column < 0, -1);
  }

  RankingOptions options_;
};

}  // namespace

void add_ranking_metrics(trainer::Registry& registry) {
  registry.add<Ranking<&Areas::roc>, RankingOptions>(
      "AUROC", "The area under the ROC curve: 0.5 for guessing, and 1 at best.");
  registry.add<Ranking<&Areas::precision>, RankingOptions>(
      "AveragePrecision", "The area under the precision-recall curve, from 0 to 1.");
}

}  // namespace standard

#include <torch/torch.h>

#include "components.h"

namespace standard {
namespace {

struct WeightedSumOptions {
  trainer::Named<trainer::Nested<trainer::Loss>> losses;
  trainer::Named<double> weights;

  static void describe(trainer::Args<WeightedSumOptions>& args) {
    args.field("losses", &WeightedSumOptions::losses,
               "The losses to add up, each in a table with the name under which it is logged.")
        .required();
    args.field("weights", &WeightedSumOptions::weights,
               "The factor of each loss, by its name. It is 1 for those that are not listed.");
  }
};

class WeightedSum : public trainer::Loss, public trainer::AppliesSigmoid {
 public:
  WeightedSum(const WeightedSumOptions& options, const trainer::Context& context) {
    for (const auto& [name, loss] : options.losses) {
      terms_.push_back({.name = name, .loss = &context.create(loss)});
    }
    TORCH_CHECK(!terms_.empty(), "args.losses is empty");
    for (const auto& [name, weight] : options.weights) {
      const auto term = std::ranges::find(terms_, name, &Term::name);
      TORCH_CHECK(term != terms_.end(), "args.weights names \"", name,
                  "\", which is not among args.losses");
      term->factor = weight;
    }
  }

  bool applies_sigmoid() const override {
    return std::ranges::any_of(terms_, [](const Term& term) {
      const auto* loss = dynamic_cast<const AppliesSigmoid*>(term.loss);
      return loss != nullptr && loss->applies_sigmoid();
    });
  }

  /// The host takes one weight for a batch. The number of samples is right for every term whose
  /// own weight is the same for each sample.
  trainer::LossValue compute(const trainer::Batch& output, const trainer::Batch& batch) override {
    trainer::LossValue sum;
    for (const Term& term : terms_) {
      const trainer::LossValue part = term.loss->compute(output, batch);
      sum.mean =
          sum.mean.defined() ? sum.mean + (term.factor * part.mean) : term.factor * part.mean;
      sum.terms.emplace_back(term.name, part.mean);
      for (const auto& [name, value] : part.terms) {
        sum.terms.emplace_back(term.name + "/" + name, value);
      }
    }
    return sum;
  }

 private:
  struct Term {
    std::string name;
    trainer::Loss* loss = nullptr;
    double factor = 1;
  };

  std::vector<Term> terms_;
};

}  // namespace

void add_weighted_sum(trainer::Registry& registry) {
  registry.add<WeightedSum, WeightedSumOptions>("weighted_sum",
                                                "Several losses, each times its weight.");
}

}  // namespace standard

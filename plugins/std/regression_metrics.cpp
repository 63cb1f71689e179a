#include "compared.h"
#include "components.h"
#include "real_targets.h"

namespace standard {
namespace {

using torch::Tensor;

/// One number for each column of the target.
struct Errors {
  Tensor absolute;
  Tensor squared;
  /// That of the target.
  Tensor variance;
};

Tensor mae(const Errors& errors) { return errors.absolute; }
Tensor rmse(const Errors& errors) { return errors.squared.sqrt(); }
/// As in scikit-learn, a constant target gives 1 if it is hit exactly, and otherwise 0.
Tensor r2(const Errors& errors) {
  return torch::where((errors.variance == 0) & errors.squared.isfinite(),
                      (errors.squared == 0).to(torch::kDouble),
                      1 - (errors.squared / errors.variance));
}

/// The mean of the columns' scores. An output of more than two dimensions is one column.
template <Tensor (*kScore)(const Errors&)>
class Regression : public trainer::Metric,
                   public trainer::SummarizesTensors,
                   public trainer::Stateless {
 public:
  explicit Regression(Compared names) : names_(std::move(names)) {}

  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    const Tensor estimate = output[names_.output].to(torch::kDouble);
    const int64_t columns = estimate.dim() == 2 ? estimate.size(1) : 1;
    const Tensor target = target_like(estimate, batch[names_.target]).reshape({-1, columns});
    const Tensor error = estimate.reshape({-1, columns}) - target;
    sums.add_tensor("errors", torch::stack({error.abs().sum(0), error.square().sum(0)}));
    // A sum of squares would lose the variance of values that are far from zero.
    const Tensor mean = target.mean(0);
    sums.gather("batches", torch::stack({torch::full_like(mean, target.size(0)), mean,
                                         (target - mean).square().sum(0)})
                               .unsqueeze(0));
  }

  trainer::Scores summarize_tensors(const trainer::Batch& merged) const override {
    const std::vector<Tensor> batches = merged["batches"].unbind(1);
    const Tensor& sizes = batches[0];
    const Tensor means = batches[1] - batches[1][0];
    const Tensor count = sizes.sum(0);
    const Tensor between = sizes * (means - ((sizes * means).sum(0) / count)).square();
    const Tensor scores = kScore({.absolute = merged["errors"][0] / count,
                                  .squared = merged["errors"][1] / count,
                                  .variance = (batches[2] + between).sum(0) / count});
    return {{"", scores.mean().item<double>()}};
  }

 private:
  Compared names_;
};

}  // namespace

void add_regression_metrics(trainer::Registry& registry) {
  registry.add<Regression<mae>, Compared>("MAE", "The mean absolute error.");
  registry.add<Regression<rmse>, Compared>("RMSE", "The root of the mean squared error.");
  registry.add<Regression<r2>, Compared>(
      "R2", "The share of the target's variance that is explained: 1 at best.");
}

}  // namespace standard

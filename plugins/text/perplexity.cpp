#include <torch/torch.h>

#include "components.h"

namespace text {
namespace {

class Perplexity : public trainer::Metric, public trainer::Stateless {
 public:
  void update(const trainer::Batch& output, const trainer::Batch& batch,
              trainer::Sums& sums) override {
    const torch::Tensor target = batch["target"].flatten();
    sums.add("",
             at::cross_entropy_loss(output["output"].flatten(0, -2).to(torch::kFloat), target, {},
                                    at::Reduction::Sum, kIgnored),
             (target != kIgnored).sum());
  }

  trainer::Scores summarize(trainer::Scores means) const override {
    for (auto& mean : means) {
      mean.second = std::exp(mean.second);
    }
    return means;
  }
};

}  // namespace

void add_perplexity(trainer::Registry& registry) {
  registry.add<Perplexity>("Perplexity",
                           "The exponential of the mean cross-entropy over all tokens.");
}

}  // namespace text

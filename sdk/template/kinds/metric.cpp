#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

/// The host adds the sums up over batches and ranks, and reports total / count.
class Confidence : public trainer::Metric {
 public:
  void update(const trainer::Batch& output, const trainer::Batch& /*batch*/,
              trainer::Sums& sums) override {
    const torch::Tensor highest = output["output"].softmax(1).amax(1);
    sums.add("", highest.sum(), static_cast<double>(highest.numel()));
  }
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Confidence>("Confidence", "The mean probability of the chosen class.");
}

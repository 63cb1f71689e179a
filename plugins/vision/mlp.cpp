#include <torch/torch.h>

#include "components.h"

namespace vision {
namespace {

namespace nn = torch::nn;

struct MlpOptions {
  int64_t in_features = 784;
  std::vector<int64_t> hidden = {256};
  int64_t num_classes = 10;
  double dropout = 0;

  static void describe(trainer::Args<MlpOptions>& args) {
    using O = MlpOptions;
    args.field("in_features", &O::in_features, "The number of values in a flattened input.").min(1);
    args.field("hidden", &O::hidden, "The number of units in each hidden layer.").min(1);
    args.field("num_classes", &O::num_classes, "The number of classes.").min(1);
    args.field("dropout", &O::dropout, "The dropout probability after each hidden layer.")
        .min(0)
        .below(1);
  }
};

class Mlp : public trainer::Model {
 public:
  explicit Mlp(const MlpOptions& options) : in_features_(options.in_features) {
    int64_t width = options.in_features;
    for (const int64_t units : options.hidden) {
      layers_->push_back(nn::Linear(std::exchange(width, units), units));
      layers_->push_back(nn::ReLU(nn::ReLUOptions().inplace(true)));
      layers_->push_back(nn::Dropout(options.dropout));
    }
    layers_->push_back(nn::Linear(width, options.num_classes));
    register_module("layers", layers_);
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor input = batch["input"].flatten(1);
    if (input.size(1) != in_features_) {
      throw trainer::SetupError(c10::str("in_features is ", in_features_, ", and each input has ",
                                         input.size(1), " values"));
    }
    return {{"output", layers_->forward(input)}};
  }

 private:
  int64_t in_features_;
  nn::Sequential layers_;
};

}  // namespace

void add_mlp(trainer::Registry& registry) {
  registry.add<Mlp, MlpOptions>("MLP", "Linear layers with ReLU between them.");
}

}  // namespace vision

#include "components.h"

namespace frozen {
namespace {

struct NetOptions {
  Space space;
  int64_t hidden = 6;

  static void describe(Args<NetOptions>& args) {
    args.section("space", &NetOptions::space, "The inputs.");
    args.field("hidden", &NetOptions::hidden, "Units.").min(1);
  }
};

class Net : public trainer::Model {
 public:
  explicit Net(const NetOptions& options)
      : first_(register_module("first", torch::nn::Linear(options.space.width, options.hidden))),
        last_(register_module("last", torch::nn::Linear(options.hidden, 3))),
        centre_(register_buffer("centre", torch::zeros({options.hidden}))) {}

  Batch forward(const Batch& batch) override {
    const torch::Tensor hidden = first_(batch["input"]).tanh();
    if (is_training()) {
      centre_.lerp_(hidden.detach().mean(0), 0.1);
    }
    return {{"output", last_(hidden - centre_)}};
  }

 private:
  torch::nn::Linear first_;
  torch::nn::Linear last_;
  torch::Tensor centre_;
};

class Surprise : public trainer::Loss {
 public:
  trainer::LossValue compute(const Batch& output, const Batch& batch) override {
    const torch::Tensor surprise = torch::cross_entropy_loss(output["output"], batch["target"]);
    const torch::Tensor size = output["output"].square().mean();
    return {.mean = surprise + (size / 100),
            .weight = torch::ones_like(batch["target"]).sum(),
            .terms = {{"size", size}}};
  }
};

}  // namespace
}  // namespace frozen

TRAINER_PLUGIN("frozen frozen.fast", "1.0.0", registry) {
  registry.add<frozen::Net, frozen::NetOptions>("Net", "Two layers and a buffer.");
  registry.add<frozen::Surprise>("Surprise", "Cross-entropy with a penalty.");
  frozen::add_data(registry);
  frozen::add_training(registry);
}

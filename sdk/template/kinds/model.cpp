#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  int64_t inputs = 784;
  int64_t hidden = 128;
  int64_t classes = 10;

  static void describe(trainer::Args<Options>& args) {
    args.field("inputs", &Options::inputs, "The number of values in one input.").min(1);
    args.field("hidden", &Options::hidden, "The number of units in the hidden layer.").min(1);
    args.field("classes", &Options::classes, "The number of classes.").min(1);
  }
};

class Net : public trainer::Model {
 public:
  explicit Net(const Options& options)
      : first_(register_module("first", torch::nn::Linear(options.inputs, options.hidden))),
        last_(register_module("last", torch::nn::Linear(options.hidden, options.classes))) {}

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor hidden = first_(batch["input"].flatten(1)).relu();
    return {{"output", last_(hidden)}};
  }

 private:
  torch::nn::Linear first_;
  torch::nn::Linear last_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Net, Options>("Net", "Two linear layers.");
}

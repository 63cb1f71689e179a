#include <torch/torch.h>
#include <trainer/plugin.h>
#include <trainer/transform.h>

namespace {

struct Options {
  double deviation = 0.1;

  static void describe(trainer::Args<Options>& args) {
    args.field("deviation", &Options::deviation, "The standard deviation of the noise.").min(0);
  }
};

class Noise : public trainer::Transform {
 public:
  explicit Noise(const Options& options) : deviation_(options.deviation) {}

  trainer::Batch apply(trainer::Batch sample, trainer::Random& random) const override {
    const torch::Tensor input = sample["input"];
    sample.set("input", input + (deviation_ * torch::randn(input.sizes(), random.generator())));
    return sample;
  }

  trainer::Batch apply_without_augmentation(trainer::Batch sample) const override { return sample; }

 private:
  double deviation_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Noise, Options>("Noise", "Adds Gaussian noise to the input.");
}

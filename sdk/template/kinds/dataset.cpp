#include <torch/torch.h>
#include <trainer/plugin.h>

namespace {

struct Options {
  int64_t size = 16384;
  double noise = 0.3;

  static void describe(trainer::Args<Options>& args) {
    args.field("size", &Options::size, "The number of samples in the dataset.").min(1);
    args.field("noise", &Options::noise, "The standard deviation of the noise.").min(0);
  }
};

/// Images of 28 x 28 with one bright row, whose place is the class.
class Rows : public trainer::Dataset {
 public:
  explicit Rows(const Options& options) : options_(options) {}

  int64_t size() const override { return options_.size; }

  // Several threads call this at once. Drawing only from `random` lets a run resume exactly.
  trainer::Batch get(int64_t index, trainer::Random& random) const override {
    const int64_t label = index % 10;
    const torch::Tensor image = torch::randn({28, 28}, random.generator()) * options_.noise;
    image[label] += 1;
    return {{"input", image}, {"target", torch::scalar_tensor(label, torch::kLong)}};
  }

 private:
  Options options_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Rows, Options>("Rows", "Noisy images with one bright row.");
}

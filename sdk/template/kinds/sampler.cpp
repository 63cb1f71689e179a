#include <torch/torch.h>
#include <trainer/plugin.h>
#include <trainer/sampler.h>

namespace {

struct Options {
  double share = 0.5;

  static void describe(trainer::Args<Options>& args) {
    args.field("share", &Options::share, "The share of the dataset that each epoch draws.")
        .above(0)
        .max(1);
  }
};

class Subset : public trainer::Sampler {
 public:
  Subset(const Options& options, const trainer::Context& context)
      : samples_(context.train_dataset()->size()),
        size_(std::llround(options.share * static_cast<double>(samples_))) {}

  int64_t size() const override { return size_; }

  std::vector<int64_t> order(int64_t /*epoch*/, trainer::Random& random) const override {
    const torch::Tensor shuffled = torch::randperm(samples_, random.generator(), torch::kLong);
    const auto* first = shuffled.const_data_ptr<int64_t>();
    return {first, first + size_};
  }

 private:
  int64_t samples_;
  int64_t size_;
};

}  // namespace

TRAINER_PLUGIN("my_module", "0.1.0", registry) {
  registry.add<Subset, Options>("Subset", "Another random part of the dataset in each epoch.");
}

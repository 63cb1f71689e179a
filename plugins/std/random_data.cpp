#include <torch/torch.h>

#include "../common/batched_dataset.h"
#include "components.h"

namespace standard {
namespace {

using trainer::Batch;
using trainer::Random;

struct RandomDataOptions {
  int64_t size = 65536;
  std::vector<int64_t> shape = {784};
  int64_t num_classes = 10;

  static void describe(trainer::Args<RandomDataOptions>& args) {
    using O = RandomDataOptions;
    args.field("size", &O::size, "The number of samples in the dataset.").min(1);
    args.field("shape", &O::shape, "The shape of one input.").min(1).max(1e6);
    args.field("num_classes", &O::num_classes, "The number of classes that a target can have.")
        .min(1);
  }
};

/// Noise that leans toward a fixed pattern for its class, so that a falling loss shows that all
/// works.
class RandomData : public common::BatchedDataset, public trainer::HasClasses {
 public:
  explicit RandomData(RandomDataOptions options)
      : options_(std::move(options)),
        patterns_(0.05 *
                  torch::randn({options_.num_classes, c10::multiply_integers(options_.shape)},
                               Random{0}.generator())) {}

  int64_t size() const override { return options_.size; }
  int64_t num_classes() const override { return options_.num_classes; }
  std::vector<std::string> class_names() const override { return {}; }

  Batch get_batch(std::span<const int64_t> /*indices*/, std::span<Random> randoms) const override {
    const int64_t width = patterns_.size(1);
    const int64_t words = (width + 7) / 8;
    const torch::Tensor target = torch::empty({std::ssize(randoms)}, torch::kLong);
    const torch::Tensor bits = torch::empty({std::ssize(randoms), words}, torch::kLong);
    auto* label = target.data_ptr<int64_t>();
    auto* word = bits.data_ptr<int64_t>();
    for (Random& random : randoms) {
      *label++ = random.integer_inclusive(0, options_.num_classes - 1);
      word = std::generate_n(word, words, [&] { return static_cast<int64_t>(random.bits()); });
    }
    const torch::Tensor noise = bits.view(torch::kChar).slice(1, 0, width).to(torch::kFloat);
    return {{"input",
             patterns_.index_select(0, target).add_(noise, 1.0 / 128).unflatten(1, options_.shape)},
            {"target", target}};
  }

 private:
  RandomDataOptions options_;
  torch::Tensor patterns_;
};

}  // namespace

void add_random_data(trainer::Registry& registry) {
  registry.add<RandomData, RandomDataOptions>(
      "RandomData", "Random inputs of any shape, with classes that can be learnt.");
}

}  // namespace standard

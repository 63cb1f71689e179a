#include <fstream>

#include "components.h"

namespace frozen {
namespace {

struct WaveOptions {
  Space space;
  int64_t size = 0;
  std::vector<double> noise = {0, 0.1};
  std::string shape = "sine";
  std::optional<std::filesystem::path> note;
  trainer::Named<double> gains;
  bool flips = true;

  static void describe(Args<WaveOptions>& args) {
    using O = WaveOptions;
    args.section("space", &O::space, "The inputs.");
    args.field("size", &O::size, "Samples.").required().min(1);
    args.field("noise", &O::noise, "Its mean and deviation.").size(2).above(-1).below(1);
    args.field("shape", &O::shape, "Of the wave.").choices({"sine", "cosine"});
    args.field("note", &O::note, "A file that is not read.").existing();
    args.field("gains", &O::gains, "Factors on the input.");
    args.field("flips", &O::flips, "Turn some inputs around.");
  }
};

class Waves : public trainer::Dataset, public trainer::Collates {
 public:
  explicit Waves(const WaveOptions& options) : options_(&options) {}

  static void prepare(const WaveOptions& /*options*/, const Context& context) {
    context.info("prepared " + context.table());
  }

  /// A file that ends in .count holds a number of samples.
  static std::unique_ptr<trainer::Dataset> open(const WaveOptions& options,
                                                const std::filesystem::path& file) {
    if (file.extension() != ".count") {
      return nullptr;
    }
    auto waves = std::make_unique<Waves>(options);
    std::ifstream(file) >> waves->size_;
    return waves;
  }

  int64_t size() const override { return size_; }

  Batch get(int64_t index, trainer::Random& random) const override {
    const int64_t label = (index + random.integer_inclusive(0, 1)) % 3;
    const torch::Tensor phase =
        (torch::arange(options_->space.width) * (label + 1)) + random.uniform(0, 0.2);
    torch::Tensor input = options_->shape == "sine" ? phase.sin() : phase.cos();
    input = input + random.normal(options_->noise[0], options_->noise[1]) +
            (torch::rand({options_->space.width}, random.generator()) / 10);
    for (const auto& gain : options_->gains) {
      input = input * gain.second;
    }
    Batch sample{{"input", options_->flips && random.chance(0.1) ? input.flip(0) : input}};
    sample.set("target", torch::scalar_tensor(label, torch::kLong));
    sample.set_text("name", {"wave " + std::to_string(index)});
    return sample;
  }

  Batch collate(std::span<const Batch> samples) const override {
    Batch batch;
    for (const auto& entry : samples.front().tensors()) {
      std::vector<torch::Tensor> parts;
      for (const Batch& sample : samples) {
        parts.push_back(sample[entry.first]);
      }
      batch.set(entry.first, torch::stack(parts));
    }
    std::vector<std::string> names;
    for (const Batch& sample : samples) {
      names.push_back(sample.text("name").front());
    }
    batch.set_text("name", names);
    return batch;
  }

 private:
  const WaveOptions* options_;
  int64_t size_ = options_->size;
};

class WaveBatches : public Waves, public trainer::ServesBatches {
 public:
  using Waves::Waves;

  Batch get_batch(std::span<const int64_t> indices,
                  std::span<trainer::Random> randoms) const override {
    std::vector<Batch> samples;
    samples.reserve(indices.size());
    for (std::size_t row = 0; row < indices.size(); ++row) {
      samples.push_back(get(indices[row], randoms[row]));
    }
    return collate(samples);
  }
};

class Hits : public trainer::Metric {
 public:
  void update(const Batch& output, const Batch& batch, trainer::Sums& sums) override {
    const torch::Tensor hits = output["output"].argmax(1) == batch["target"];
    sums.add("", hits.sum(), torch::ones_like(hits).sum());
    sums.add("square", output["output"].square().sum(), static_cast<double>(hits.numel()));
    sums.add("named", batch.contains_text("name") && !batch.contains("name") ? 1.0 : 0.0, 1.0);
  }

  trainer::Scores summarize(trainer::Scores means) const override {
    means["root"] = std::sqrt(means["square"]);
    return means;
  }
};

}  // namespace

void add_data(trainer::Registry& registry) {
  registry.add<Waves, WaveOptions>("Waves", "Three frequencies.");
  registry.add<WaveBatches, WaveOptions>("frozen.fast.Waves", "The same, by the batch.");
  registry.add<Hits>("Hits", "The share of right guesses.");
}

}  // namespace frozen

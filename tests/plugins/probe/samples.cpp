// Components that show what a dataset gives, whatever its tensors are.

#include <trainer/sampler.h>

#include <fstream>

#include "probe.h"

namespace probe {
namespace {

/// Writes all samples of each dataset, joined, to train.pt and validation.pt in the run folder.
class Dump : public trainer::Callback {
 public:
  explicit Dump(const Context& context) : context_(context) {}

  void subscribe(trainer::Events& events) override {
    events.on(Event::kStart, [this] {
      write("train.pt", context_.train_dataset());
      write("validation.pt", context_.validation_dataset());
    });
  }

 private:
  void write(const char* file, const trainer::Dataset* dataset) const {
    if (dataset == nullptr || context_.rank() > 0) {
      return;
    }
    std::vector<Batch> samples;
    for (int64_t index = 0; index < dataset->size(); ++index) {
      trainer::Random random{static_cast<uint64_t>(index)};
      samples.push_back(dataset->get(index, random));
    }
    const auto* collator = dynamic_cast<const trainer::Collates*>(dataset);
    const Batch collated = collator == nullptr ? Batch() : collator->collate(samples);
    const c10::Dict<std::string, torch::Tensor> all;
    for (const auto& [name, tensor] : collated.tensors()) {
      all.insert(name, tensor);
    }
    for (const auto& entry : samples.front().tensors()) {
      std::vector<torch::Tensor> parts(samples.size());
      std::ranges::transform(samples, parts.begin(),
                             [&](const Batch& sample) { return sample[entry.first]; });
      if (!all.contains(entry.first)) {
        all.insert(entry.first, torch::stack(parts));
      }
    }
    const std::vector<char> bytes = torch::pickle_save(all);
    std::ofstream(context_.run_folder() / file).write(bytes.data(), std::ssize(bytes));
  }

  Context context_;
};

/// Returns its batch, with a "loss" that depends on every batch so far. In training, it writes the
/// first value of each "input" to seen-<rank>.txt, a line for each batch.
class Relay : public trainer::Model {
 public:
  explicit Relay(const Context& context)
      : context_(context), weight_(register_parameter("weight", torch::zeros({}))) {}

  Batch forward(const Batch& batch) override {
    const torch::Tensor input = batch["input"].to(torch::kFloat);
    if (torch::GradMode::is_enabled()) {
      std::ofstream seen(context_.run_folder() / c10::str("seen-", context_.rank(), ".txt"),
                         std::ios::app);
      for (const torch::Tensor& sample : input.unbind()) {
        seen << sample.flatten()[0].item<float>() << ' ';
      }
      seen << '\n';
    }
    Batch output = batch;
    output.set("loss", (weight_ - input.sin()).square().mean());
    return output;
  }

 private:
  Context context_;
  torch::Tensor weight_;
};

class WildSampler : public trainer::Sampler {
 public:
  int64_t size() const override { return 2; }
  std::vector<int64_t> order(int64_t /*epoch*/, trainer::Random& /*random*/) const override {
    return {0, 1'000'000};
  }
};

}  // namespace

void add_samples(trainer::Registry& registry) {
  registry.add<Dump>("Dump", "Writes down all samples.");
  registry.add<Relay>("Relay", "Returns its batch, and writes down the order of the samples.");
  registry.add<WildSampler>("WildSampler", "Chooses a sample that does not exist.");
}

}  // namespace probe

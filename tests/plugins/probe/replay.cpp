// What makes a run repeat one in Python: the same samples, and the same random numbers.

#include <fstream>

#include "probe.h"

namespace probe {
namespace {

struct RowsOptions {
  std::filesystem::path file;
  static void describe(Args<RowsOptions>& args) {
    args.field("file", &RowsOptions::file, "A dict of tensors, from torch.save.").existing();
  }
};

class Rows : public trainer::Dataset {
 public:
  explicit Rows(const RowsOptions& options) {
    std::ifstream stream(options.file, std::ios::binary);
    const c10::IValue saved = torch::pickle_load({std::istreambuf_iterator<char>(stream), {}});
    for (const auto& entry : saved.toGenericDict()) {
      tensors_.emplace_back(entry.key().toStringRef(), entry.value().toTensor());
    }
  }

  int64_t size() const override { return tensors_.front().second.size(0); }
  Batch get(int64_t index, trainer::Random& /*random*/) const override {
    Batch sample;
    for (const auto& [name, tensor] : tensors_) {
      sample.set(name, tensor[index]);
    }
    return sample;
  }

 private:
  trainer::NamedTensors tensors_;
};

class Reseed : public trainer::Callback {
 public:
  explicit Reseed(const Context& context) : context_(context) {}
  void subscribe(trainer::Events& events) override {
    events.on(Event::kStepStart,
              [this] { torch::manual_seed(static_cast<uint64_t>(context_.progress().step())); });
  }

 private:
  Context context_;
};

}  // namespace

void add_replay(trainer::Registry& registry) {
  registry.add<Rows, RowsOptions>("Rows", "The rows of saved tensors.");
  registry.add<Reseed>("Reseed", "Calls torch.manual_seed(step) before each step.");
}

}  // namespace probe

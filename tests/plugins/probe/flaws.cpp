// Mistakes that a plugin's author makes, and things that only look like mistakes.

#include <atomic>
#include <iostream>
#include <thread>

#include "probe.h"

namespace probe {
namespace {

struct FlawOptions {
  std::string flaw;
  static void describe(Args<FlawOptions>& args) {
    args.field("flaw", &FlawOptions::flaw, "What is wrong.");
  }
};

class FlawedData : public trainer::Dataset, public trainer::ServesBatches {
 public:
  explicit FlawedData(const FlawOptions& options) : flaw_(options.flaw) {}

  int64_t size() const override { return 24; }

  Batch get(int64_t index, trainer::Random& random) const override {
    return rows(torch::scalar_tensor(index, torch::kLong), random.uniform());
  }

  Batch get_batch(std::span<const int64_t> indices,
                  std::span<trainer::Random> randoms) const override {
    shared_ = indices.front();
    std::this_thread::sleep_for(std::chrono::milliseconds(flaw_ == "shared" ? 20 : 0));
    std::vector<torch::Tensor> inputs;
    inputs.reserve(indices.size());
    for (std::size_t row = 0; row < indices.size(); ++row) {
      inputs.push_back(get(row == 0 && flaw_ == "shared" ? shared_.load() : indices[row],
                           randoms[row])["input"]);
    }
    return {{"input", torch::stack(inputs) + (flaw_ == "batches" ? 1 : 0)},
            {"target", torch::tensor(std::vector(indices.begin(), indices.end())) % 3}};
  }

 private:
  Batch rows(const torch::Tensor& index, double noise) const {
    const torch::Tensor input = torch::sin(torch::arange(1, 5) * index) + noise;
    return {{"input", flaw_ == "global_generator" ? input + torch::rand({4}) : input},
            {"target", index % 3}};
  }

  std::string flaw_;
  mutable std::atomic<int64_t> shared_ = 0;
};

/// Its output grows with a count of its calls.
class FlawedNet : public trainer::Model, public trainer::Stateful, public trainer::Subscribes {
 public:
  FlawedNet(const FlawOptions& options, const Context& context)
      : flaw_(&options.flaw),
        context_(context),
        layer_(register_module("layer", torch::nn::Linear(4, 3))),
        gate_(register_parameter("gate", torch::ones({}))) {
    if (*flaw_ == "early_progress") {
      calls_ = context.progress().total_steps();
    }
  }

  void subscribe(trainer::Events& events) override {
    if (*flaw_ == "unsaved_epochs") {
      events.on(Event::kEpochEnd, [this] { calls_ += ++epochs_; });
    }
  }

  Batch forward(const Batch& batch) override {
    if (flaw_->starts_with("logs ")) {
      context_.log_scalar(flaw_->substr(5), 1);
    }
    const torch::Tensor gate = *flaw_ == "detached" ? gate_.detach() : gate_;
    const torch::Tensor output =
        layer_(batch["input"]) * (1 + (0.01 * static_cast<double>(++calls_)));
    return {{"output", output * (*flaw_ == "dead" ? (0 * gate) + 1 : gate)}};
  }

  void save_state(trainer::State& state) const override {
    if (*flaw_ != "unsaved") {
      state.set_text("calls", std::to_string(calls_));
    }
  }

  void load_state(const trainer::State& state) override {
    if (*flaw_ != "unloaded" && !state.names().empty()) {
      calls_ = std::stol(state.text("calls"));
    }
  }

 private:
  const std::string* flaw_;  // points into the options, which live as long as the component
  Context context_;
  torch::nn::Linear layer_;
  torch::Tensor gate_;
  int64_t calls_ = 0;
  int64_t epochs_ = 0;
};

struct OwnerOptions {
  trainer::Nested<trainer::Model> inner;
  trainer::Nested<trainer::Model> undeclared;
  bool forgets = false;

  static void describe(Args<OwnerOptions>& args) {
    args.field("inner", &OwnerOptions::inner, "The model that does the work.");
    args.field("forgets", &OwnerOptions::forgets, "Make an argument that was never declared.");
  }
};

class Owner : public trainer::Model {
 public:
  Owner(const OwnerOptions& options, const Context& context)
      : inner_(&context.create(options.forgets ? options.undeclared : options.inner)) {
    register_module("inner", inner_->shared_from_this());
  }
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  /// One share is the registered module's, and one the host's.
  ~Owner() override {
    std::cout << "inner shares: " << inner_->weak_from_this().use_count() << "\n";
  }

  Batch forward(const Batch& batch) override { return inner_->forward(batch); }

 private:
  trainer::Model* inner_;
};

template <int kDefault>
struct Shared {
  int64_t size = kDefault;
  static void describe(Args<Shared>& args) {
    args.field("size", &Shared::size, "At least its default.").min(kDefault);
  }
};

template <int kDefault>
struct SharesOptions {
  Shared<kDefault> shared;
  static void describe(Args<SharesOptions>& args) {
    args.section("shared", &SharesOptions::shared, "Read by several components.");
  }
};

class Shares : public trainer::Callback {
 public:
  template <int kDefault>
  explicit Shares(const SharesOptions<kDefault>& /*options*/) {}
  void subscribe(trainer::Events& /*events*/) override {}
};

}  // namespace

void add_flaws(trainer::Registry& registry) {
  registry.add<FlawedData, FlawOptions>("FlawedData", "A dataset with a flaw on request.");
  registry.add<FlawedNet, FlawOptions>("FlawedNet", "A model with a flaw on request.");
  registry.add<Owner, OwnerOptions>("Owner", "A model around another.");
  registry.add<Shares, SharesOptions<1>>("SharesSmall", "Declares [shared] with a size of 1.");
  registry.add<Shares, SharesOptions<5>>("SharesLarge", "Declares [shared] with a size of 5.");
}

}  // namespace probe

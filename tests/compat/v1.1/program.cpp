// A user's program, with components of the kinds and interfaces that this release has added.

#include <torch/nn/modules/linear.h>
#include <trainer/plugin.h>
#include <trainer/sampler.h>
#include <trainer/session.h>
#include <trainer/transform.h>

#include <iostream>

namespace {

using trainer::Batch;

class Numbers : public trainer::Dataset,
                public trainer::HasClasses,
                public trainer::HasFingerprint {
 public:
  int64_t size() const override { return 4; }
  Batch get(int64_t index, trainer::Random& /*random*/) const override {
    return {{"input", at::full({1}, static_cast<double>(index), at::kFloat)},
            {"target", at::scalar_tensor(index / 2, at::kLong)}};
  }
  int64_t num_classes() const override { return 2; }
  std::vector<std::string> class_names() const override { return {"low", "high"}; }
  std::string fingerprint() const override { return "four numbers"; }
};

class Centre : public trainer::Transform {
 public:
  Batch apply(Batch sample, trainer::Random& /*random*/) const override {
    return apply_without_augmentation(std::move(sample));
  }
  Batch apply_without_augmentation(Batch sample) const override {
    sample.set("input", sample["input"] - 1.5);
    return sample;
  }
};

class Ends : public trainer::Sampler {
 public:
  int64_t size() const override { return 2; }
  std::vector<int64_t> order(int64_t /*epoch*/, trainer::Random& /*random*/) const override {
    return {3, 0};
  }
};

class Line : public trainer::Model, public trainer::Stateless {
 public:
  Batch forward(const Batch& batch) override { return {{"output", batch["input"] * slopes_}}; }

 private:
  at::Tensor slopes_ = register_parameter("slopes", at::zeros({2}));
};

class Largest : public trainer::Metric, public trainer::SummarizesTensors {
 public:
  void update(const Batch& output, const Batch& /*batch*/, trainer::Sums& sums) override {
    sums.gather("outputs", output["output"]);
  }
  trainer::Scores summarize_tensors(const Batch& merged) const override {
    return {{"", merged["outputs"].max().item<double>()}};
  }
};

constexpr const char* kConfig = R"(
model.path = "own.Line"
loss_function.path = "std.cross_entropy"
optimizer = { path = "std.SGD", lr = 1 }
metrics.largest.path = "own.Largest"

[train_dataset]
path = "data.Transformed"
args = { dataset.path = "own.Numbers", transforms = [{ path = "own.Centre" }] }
sampler.path = "own.Ends"

[validation_dataset]
path = "own.Numbers"
)";

void add_own(trainer::Registry& registry) {
  registry.add<Numbers>("Numbers", "0 to 3.");
  registry.add<Centre>("Centre", "Subtracts their mean.");
  registry.add<Ends>("Ends", "The last sample, and the first.");
  registry.add<Line>("Line", "A slope for each class.");
  registry.add<Largest>("Largest", "The largest output.");
}

}  // namespace

int main() try {
  trainer::Session training(trainer::SessionOptions::from_text(kConfig)
                                .set("trainer.train.max_seconds=600")
                                .add_components("own", add_own)
                                .run_folder("library")
                                .resume_if_exists());
  const double untrained = training.validate().at("largest");
  training.fit();
  trainer::Session trained(
      trainer::SessionOptions::from_run("library").add_components("own", add_own));
  const at::Tensor output = trained.predict({{"input", at::ones({1, 1})}})["output"];
  std::cout << untrained << ' ' << training.steps() << ' ' << trained.class_names().at(1) << ' '
            << output[0][1].item<float>() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

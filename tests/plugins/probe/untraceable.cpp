#include "probe.h"

namespace probe {
namespace {

struct SizedOptions {
  std::string habit;
  static void describe(Args<SizedOptions>& args) {
    args.field("habit", &SizedOptions::habit, "What it does with sizes or values.")
        .choices({"reshapes", "loops", "divides", "halves", "branches", "peeks"});
  }
};

/// A linear layer, in code of which a trace keeps too little.
class Sized : public trainer::Model {
 public:
  explicit Sized(const SizedOptions& options) : habit_(options.habit) {}

  Batch forward(const Batch& batch) override {
    const torch::Tensor input = batch["input"];
    const int64_t rows = input.size(0);
    torch::Tensor output = layer_(input.view({rows * 2, 2}).view({rows, 4}));
    if (habit_ == "reshapes") {
      output = output + torch::arange(rows + 1).slice(0, 1, rows + 1).unsqueeze(1);
    } else if (habit_ == "loops") {
      for (int64_t row = 0; row < rows; ++row) {
        output = output + input[row].sum();
      }
    } else if (habit_ == "divides") {
      output = output + output.sum(0) / static_cast<double>(rows);
    } else if (habit_ == "halves") {
      output = output + rows / 2;
    } else if (habit_ == "branches") {
      output = input.sum().item<float>() > -1000 ? output : -output;
    } else {
      output = output + (*input.const_data_ptr<float>() > -1000 && rows > 5 ? 1 : 0);
    }
    return {{"output", output}};
  }

 private:
  std::string habit_;
  torch::nn::Linear layer_ = register_module("layer", torch::nn::Linear(4, 3));
};

/// Scores the last 32 values of a sequence of any length.
class Window : public trainer::Model {
 public:
  Batch forward(const Batch& batch) override {
    const torch::Tensor input = batch["input"];
    return {{"output",
             input.slice(1, std::max<int64_t>(input.size(1) - 32, 0)).sum(1, true) * weight_}};
  }

 private:
  torch::Tensor weight_ = register_parameter("weight", torch::ones({10}));
};

}  // namespace

void add_untraceable(trainer::Registry& registry) {
  registry.add<Sized, SizedOptions>("Sized", "A model that reads sizes or values as C++ numbers.");
  registry.add<Window>("Window", "A model that does something else for long inputs.");
}

}  // namespace probe

#include <torch/torch.h>

#include "components.h"

namespace standard {
namespace {

namespace nn = torch::nn;

struct MlpOptions {
  std::optional<int64_t> in_features;
  std::vector<int64_t> hidden = {256, 256};
  std::optional<int64_t> out_features;
  std::string activation = "relu";
  std::string norm = "none";
  double dropout = 0;

  static void describe(trainer::Args<MlpOptions>& args) {
    using O = MlpOptions;
    args.field("in_features", &O::in_features,
               "The number of values in a flattened input. By default it follows from the data.")
        .min(1);
    args.field("hidden", &O::hidden,
               "The number of units in each hidden layer. With none, the model is linear.")
        .min(1);
    args.field("out_features", &O::out_features,
               "The number of outputs. By default there is one for each class of the data, or for "
               "each value of its target.")
        .min(1);
    args.field("activation", &O::activation, "The function after each hidden layer.")
        .choices({"relu", "gelu", "silu", "tanh"});
    args.field("norm", &O::norm, "The normalization before each activation.")
        .choices({"none", "batch", "layer"});
    args.field("dropout", &O::dropout, "The dropout probability after each activation.")
        .min(0)
        .below(1);
  }
};

at::Tensor first_sample(const trainer::Dataset& dataset, const char* name) {
  trainer::Random random{0};
  return dataset.get(0, random)[name];
}

int64_t count_inputs(const trainer::Dataset& dataset) {
  return first_sample(dataset, "input").numel();
}

int64_t count_outputs(const trainer::Dataset& dataset) {
  const at::Tensor target = first_sample(dataset, "target");
  if (target.is_floating_point() || target.numel() > 1) {
    return target.numel();
  }
  const auto* classes = dynamic_cast<const trainer::HasClasses*>(&dataset);
  TORCH_CHECK(classes != nullptr && classes->num_classes() > 0,
              "the dataset does not say how many classes it has; set args.out_features");
  const int64_t count = std::max(classes->num_classes(), std::ssize(classes->class_names()));
  TORCH_CHECK(count <= std::max<int64_t>(dataset.size(), 1000),
              "the targets are whole numbers up to ", count - 1,
              ", which are taken for classes\nif they are quantities, have the dataset "
              "give them as reals; if they are classes, set args.out_features");
  return std::max<int64_t>(count, 2);
}

int64_t size_of(const std::optional<int64_t>& given, const char* name,
                int64_t (*measure)(const trainer::Dataset&), const trainer::Context& context) {
  const std::optional<int64_t> size = given ? given : context.data_size(name, measure);
  TORCH_CHECK(size, "the weights do not say what ", name, " was in training; set args.", name);
  return size.value();
}

nn::AnyModule activation_named(const std::string& name) {
  if (name == "relu") {
    return nn::AnyModule(nn::ReLU());
  }
  if (name == "gelu") {
    return nn::AnyModule(nn::GELU());
  }
  return name == "silu" ? nn::AnyModule(nn::SiLU()) : nn::AnyModule(nn::Tanh());
}

class Mlp : public trainer::Model {
 public:
  Mlp(const MlpOptions& options, const trainer::Context& context)
      : in_features_(size_of(options.in_features, "in_features", count_inputs, context)) {
    int64_t width = in_features_;
    for (const int64_t units : options.hidden) {
      layers_->push_back(nn::Linear(std::exchange(width, units), units));
      if (options.norm == "batch") {
        layers_->push_back(nn::BatchNorm1d(units));
      } else if (options.norm == "layer") {
        layers_->push_back(nn::LayerNorm(nn::LayerNormOptions({units})));
      }
      layers_->push_back(activation_named(options.activation));
      layers_->push_back(nn::Dropout(options.dropout));
    }
    layers_->push_back(
        nn::Linear(width, size_of(options.out_features, "out_features", count_outputs, context)));
    register_module("layers", layers_);
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    const torch::Tensor given = batch["input"];
    const torch::Tensor input = given.dim() == 1 ? given.unsqueeze(1) : given.flatten(1);
    if (input.size(1) != in_features_) {
      throw trainer::SetupError(c10::str("in_features is ", in_features_, ", and each input has ",
                                         input.size(1), " values"));
    }
    return {{"output", layers_->forward(input.to(torch::kFloat))}};
  }

 private:
  int64_t in_features_;
  nn::Sequential layers_;
};

}  // namespace

void add_mlp(trainer::Registry& registry) {
  registry.add<Mlp, MlpOptions>(
      "MLP", "Linear layers for classes or real targets. Its sizes can follow from the data.");
}

}  // namespace standard

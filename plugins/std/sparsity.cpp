#include <fnmatch.h>
#include <torch/torch.h>

#include <set>

#include "components.h"

namespace standard {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

struct SparsityOptions {
  std::vector<std::string> exclude;
  std::vector<std::string> transposed;
  std::string model;
  std::vector<std::string> include;

  static void describe(trainer::Args<SparsityOptions>& args) {
    using O = SparsityOptions;
    args.field("exclude", &O::exclude, "Patterns of the names of weights that are not pruned.");
    args.field("transposed", &O::transposed,
               "Patterns of further weights to prune, which are stored as [inputs, outputs].");
    args.field("model", &O::model, "The name of the model to prune, if the config has several.");
    args.field(
        "include", &O::include,
        "Patterns of further weights to prune, which are stored as [outputs, inputs, ...]. A "
        "model from Python needs these, since the types of its layers are not known.");
  }
};

bool matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

/// The weights of linear and convolution layers, but for one that an embedding shares.
std::set<const void*> layer_weights(const trainer::ModelRef& model) {
  std::set<const void*> weights;
  for (const auto& module : model->modules()) {
    if (module->as<nn::Linear>() != nullptr || module->as<nn::Conv1d>() != nullptr ||
        module->as<nn::Conv2d>() != nullptr || module->as<nn::Conv3d>() != nullptr) {
      weights.insert(module->named_parameters(/*recurse=*/false)["weight"].unsafeGetTensorImpl());
    }
  }
  for (const auto& module : model->modules()) {
    if (const auto* embedding = module->as<nn::Embedding>()) {
      weights.erase(embedding->weight.unsafeGetTensorImpl());
    }
  }
  return weights;
}

/// Marks the smaller two of every four neighbours along `axis`.
Tensor smaller_halves(const Tensor& weight, int64_t axis) {
  const Tensor fours = weight.abs().unflatten(axis, {-1, 4});
  const Tensor ranks = fours.argsort(/*stable=*/true, axis + 1).argsort(/*stable=*/true, axis + 1);
  return (ranks < 2).flatten(axis, axis + 1);
}

/// The 2:4 pattern that NVIDIA's sparse tensor cores take, along each layer's inputs.
class Sparsity : public trainer::Callback, public trainer::Stateful {
 public:
  Sparsity(const SparsityOptions& options, const trainer::Context& context) : context_(context) {
    const std::set<const void*> weights = layer_weights(context.model(options.model));
    for (const auto& [name, weight] : context.weights()) {
      const bool transposed = matches(options.transposed, name) && weight.dim() == 2;
      const int64_t axis = transposed ? 0 : 1;
      const bool included = matches(options.include, name) && weight.dim() >= 2;
      if ((transposed || included || weights.contains(weight.unsafeGetTensorImpl())) &&
          !matches(options.exclude, name)) {
        if (weight.size(axis) % 4 == 0) {
          layers_.push_back({.name = name, .weight = weight, .axis = axis, .pruned = {}});
        } else {
          context.info(name + " stays dense, since its inputs are no multiple of 4");
        }
      }
    }
    TORCH_CHECK(!layers_.empty(),
                "the model has no linear or convolution layer that can be pruned; name its weights "
                "in args.include");
  }

  void subscribe(trainer::Events& events) override {
    // By then, the weights of -P are there.
    events.on(trainer::Event::kStart, [this] { start(); });
    // An optimizer that mixes a matrix's entries moves even those without a gradient.
    events.on(trainer::Event::kStepEnd, [this] { prune(); });
  }

  void save_state(trainer::State& state) const override {
    for (const Layer& layer : layers_) {
      state.set_tensor(layer.name, layer.pruned);
    }
  }

  void load_state(const trainer::State& state) override {
    for (Layer& layer : layers_) {
      if (state.contains(layer.name)) {
        layer.pruned = state.tensor(layer.name).to(layer.weight.device());
      }
    }
  }

 private:
  struct Layer {
    std::string name;
    Tensor weight;
    int64_t axis;
    Tensor pruned;
  };

  void start() {
    for (Layer& layer : layers_) {
      if (!layer.pruned.defined()) {
        layer.pruned = smaller_halves(layer.weight.detach(), layer.axis);
      }
      // This keeps the pruned entries out of the gradient's norm, and of the optimizer's moments.
      const bool trained = layer.weight.requires_grad();
      layer.weight.requires_grad_(true).register_hook(
          [pruned = layer.pruned](const Tensor& gradient) {
            return gradient.defined() ? gradient.masked_fill(pruned, 0) : gradient;
          });
      layer.weight.requires_grad_(trained);
    }
    prune();
    context_.info(c10::str("holding ", layers_.size(), " weights at 2:4"));
  }

  void prune() const {
    const torch::NoGradGuard no_grad;
    for (const Layer& layer : layers_) {
      layer.weight.masked_fill_(layer.pruned, 0);
    }
  }

  trainer::Context context_;
  std::vector<Layer> layers_;
};

}  // namespace

void add_sparsity(trainer::Registry& registry) {
  registry.add<Sparsity, SparsityOptions>(
      "Sparsity", "Prunes two of every four weights at the start, and holds them at zero.");
}

}  // namespace standard

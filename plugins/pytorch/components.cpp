#include <torch/torch.h>
#include <trainer/output_layer.h>
#include <trainer/plugin.h>
#include <trainer/pretrained.h>

#include <ranges>
#include <set>

#include "imported.h"
#include "refuse.h"

namespace pytorch {
namespace {

using trainer::Batch;
using Names = std::vector<std::string>;

struct ModelOptions {
  std::filesystem::path file;
  std::optional<std::filesystem::path> eval_file;
  Names inputs = {"input"};
  Names outputs = {"output"};

  static void describe(trainer::Args<ModelOptions>& args) {
    using O = ModelOptions;
    args.field("file", &O::file,
               "The model, as trainer_cpp.export, torch.export.save or torch.jit.save wrote it.")
        .required()
        .existing();
    args.field("eval_file", &O::eval_file,
               "The same model, saved in evaluation mode. Without it, validation uses the one that "
               "trainer_cpp.export has added to the file, or else switches dropout and the norms.")
        .existing();
    args.field(
        "inputs", &O::inputs,
        "The names of the batch's tensors that the model takes, in the order of its arguments.");
    args.field("outputs", &O::outputs,
               "Names for the tensors that the model returns, in their order.");
  }
};

struct LossOptions {
  std::filesystem::path file;
  Names inputs = {"output", "target"};
  Names outputs = {"loss"};

  static void describe(trainer::Args<LossOptions>& args) {
    using O = LossOptions;
    args.field("file", &O::file,
               "The loss, as trainer_cpp.export, torch.export.save or torch.jit.save wrote it.")
        .required()
        .existing();
    args.field("inputs", &O::inputs,
               "The names of the tensors that the loss takes, in the order of its arguments. Each "
               "is one of the model's outputs, or else one of the batch's tensors.");
    args.field(
        "outputs", &O::outputs,
        "Names for the numbers that the loss returns, in their order. \"loss\" is the mean to "
        "minimize, \"weight\" is how many things it is the mean of, and the others are logged.");
  }
};

std::string as_toml(const Names& names) {
  return names.empty() ? "[]" : "[\"" + c10::Join("\", \"", names) + "\"]";
}

/// What a model and a loss from Python have in common: named tensors in and out, and state.
class NamedCall : public trainer::Stateful,
                  public trainer::Stateless,
                  public trainer::PredictsWithState {
 public:
  NamedCall(const ModelOptions& options, const trainer::Context& context)
      : options_(options), context_(context) {
    imported_ = Imported::open({.file = options.file,
                                .eval_file = options.eval_file,
                                .device = context.device(),
                                .warn = [this](const std::string& message) { warn(message); }});
    const Names& taken = imported_->input_names;
    if (options.inputs.size() > taken.size() ||
        options.inputs.size() + imported_->optional_inputs < taken.size()) {
      refuse(options.file.string(), " takes ", taken.size(), " tensors, which Python calls ",
             as_toml(taken), ", and args.inputs is ", as_toml(options.inputs),
             "\nname one of the batch's tensors for each of them, in that order");
    }
    for (std::size_t place = 0; place < options.inputs.size(); ++place) {
      if (options.inputs[place] != taken[place] &&
          std::ranges::count(options.inputs, taken[place]) > 0 &&
          std::ranges::count(taken, options.inputs[place]) > 0) {
        warn("it takes " + as_toml(taken) +
             ", and args.inputs has such names in another order; they are given by their place");
      }
    }
    if (imported_->has_one_mode && context.rank() == 0) {
      context.info(
          options.file.string() +
          " has one mode, so validation switches its dropout and norms, and no `if self.training`");
    }
    if (options.outputs.empty() ||
        std::set(options.outputs.begin(), options.outputs.end()).size() < options.outputs.size()) {
      refuse("args.outputs needs at least one name, and no name twice");
    }
  }

  void save_state(trainer::State& state) const override {
    state.set_integer("fingerprint", imported_->fingerprint);
    for (const Weight& weight : state_) {
      state.set_tensor("buffers." + weight.name, weight.value);
    }
  }

  void load_state(const trainer::State& state) override {
    // With -P, the state may be that of another kind of model.
    if (state.contains("fingerprint") && state.integer("fingerprint") != imported_->fingerprint) {
      warn(
          "it has other operations than when the checkpoint was saved, so it is not the model that "
          "was trained");
    }
    for (const Weight& weight : state_) {
      if (state.contains("buffers." + weight.name)) {
        weight.value.copy_(state.tensor("buffers." + weight.name));
      }
    }
  }

 protected:
  const Imported& imported() const { return *imported_; }
  /// For a weight that no model registers, so that a checkpoint has it if training changes it.
  void keep_in_state(const Weight& weight) {
    if (weight.may_change) {
      state_.push_back(weight);
    }
  }

  /// Each input comes from the first of `sources` that has it.
  Batch call(std::initializer_list<const Batch*> sources, bool training) {
    std::vector<at::Tensor> inputs;
    const std::string* lacking = nullptr;
    for (const std::string& name : options_.inputs) {
      const auto* source =
          std::ranges::find_if(sources, [&](const Batch* batch) { return batch->contains(name); });
      inputs.push_back(source == sources.end() ? at::Tensor() : (**source)[name]);
      lacking = inputs.back().defined() ? lacking : &name;
    }
    // For --predict there is no target, and a model that returns its own loss goes without that.
    std::vector<at::Tensor> results =
        lacking != nullptr && training
            ? std::vector<at::Tensor>{}
            : naming_file([&] { return imported_->run(inputs, training); });
    if (lacking != nullptr && std::ranges::none_of(results, &at::Tensor::defined)) {
      Names known;
      for (const Batch* batch : sources) {
        std::ranges::copy(batch->tensors() | std::views::keys, std::back_inserter(known));
      }
      refuse("args.inputs has \"", *lacking, "\", and the tensors that there are to take are ",
             as_toml(known));
    }
    check_count(results);
    Batch named;
    for (std::size_t index = 0; index < options_.outputs.size(); ++index) {
      if (results[index].defined()) {
        named.set(options_.outputs[index], std::move(results[index]));
      }
    }
    return named;
  }

  /// Nothing, if the model has no such layer or the batch lacks an input.
  std::optional<Batch> call_to_output_layer(const Batch& batch) {
    if (options_.outputs != Names{"output"} ||
        !std::ranges::all_of(options_.inputs, [&](auto& name) { return batch.contains(name); })) {
      return std::nullopt;
    }
    std::vector<at::Tensor> inputs(options_.inputs.size());
    std::ranges::transform(options_.inputs, inputs.begin(),
                           [&](auto& name) { return batch[name]; });
    const std::vector<at::Tensor> layer =
        naming_file([&] { return imported_->run_to_output_layer(inputs); });
    if (layer.empty()) {
      return std::nullopt;
    }
    const trainer::OutputLayer deferred{
        .input = layer[0], .weight = layer[1], .bias = layer.size() > 2 ? layer[2] : at::Tensor()};
    return deferred.as_result();
  }

 private:
  std::vector<at::Tensor> naming_file(const std::function<std::vector<at::Tensor>()>& run) const {
    try {
      return run();
    } catch (const trainer::SetupError& error) {
      refuse(options_.file.string(), ": ", error.what());
    }
  }

  /// Evaluation may give fewer results than training, as from a model with an auxiliary head.
  void check_count(std::vector<at::Tensor>& results) {
    if (results.size() == options_.outputs.size()) {
      return;
    }
    Names shapes;
    for (const at::Tensor& result : results) {
      shapes.push_back(c10::str(result.defined() ? result.sizes() : at::IntArrayRef()));
    }
    const std::string problem =
        c10::str("it returns ", results.size(), " tensors, of the shapes ", c10::Join(", ", shapes),
                 ", and args.outputs is ", as_toml(options_.outputs));
    if (results.size() < options_.outputs.size() && at::GradMode::is_enabled()) {
      refuse(options_.file.string(), ": ", problem, "\ngive one name for each of them");
    }
    if (results.size() > options_.outputs.size() && !std::exchange(has_warned_of_count_, true)) {
      warn(problem + "\nthe first ones get those names, and the others are dropped");
    }
    results.resize(options_.outputs.size());
  }

  /// Each message once, and not on every rank.
  void warn(const std::string& message) {
    if (context_.rank() == 0 && warnings_.insert(message).second) {
      context_.warn(options_.file.string() + ": " + message);
    }
  }

  ModelOptions options_;
  trainer::Context context_;
  std::set<std::string> warnings_;
  std::vector<Weight> state_;
  bool has_warned_of_count_ = false;
  std::unique_ptr<Imported> imported_;
};

class ImportedModel : public trainer::Model,
                      public NamedCall,
                      public trainer::DefersOutputLayer,
                      public trainer::HasConvolutions,
                      public trainer::MayBeTrained {
 public:
  ImportedModel(const ModelOptions& options, const trainer::Context& context)
      : NamedCall(options, context) {
    std::map<std::string, Module*> modules;
    for (const Weight& weight : imported().weights) {
      if (weight.role != Weight::Role::kParameter && weight.role != Weight::Role::kBuffer) {
        keep_in_state(weight);
        continue;
      }
      // A name cannot hold a dot, so "layer1.0.weight" needs its modules.
      Module* owner = this;
      std::size_t start = 0;
      for (std::size_t dot = 0; (dot = weight.name.find('.', start)) != std::string::npos;
           start = dot + 1) {
        Module*& child = modules[weight.name.substr(0, dot)];
        if (child == nullptr) {
          child = owner
                      ->register_module(weight.name.substr(start, dot - start),
                                        std::make_shared<Module>("Module"))
                      .get();
        }
        owner = child;
      }
      if (weight.role == Weight::Role::kParameter) {
        owner->register_parameter(weight.name.substr(start), weight.value,
                                  weight.value.requires_grad());
      } else {
        owner->register_buffer(weight.name.substr(start), weight.value);
      }
    }
  }

  Batch forward(const Batch& batch) override {
    std::optional<Batch> layer;
    if (is_training() && batch.contains(trainer::OutputLayer::kRequest)) {
      layer = call_to_output_layer(batch);
    }
    return layer ? *std::move(layer) : call({&batch}, is_training());
  }
  std::vector<Convolution> convolutions() const override { return imported().convolutions; }
};

class ImportedLoss : public trainer::Loss, public NamedCall {
 public:
  ImportedLoss(const LossOptions& options, const trainer::Context& context)
      : NamedCall({.file = options.file,
                   .eval_file = {},
                   .inputs = options.inputs,
                   .outputs = options.outputs},
                  context) {
    if (std::ranges::count(options.outputs, "loss") == 0) {
      refuse("args.outputs must have the name \"loss\", for the number to minimize");
    }
    for (const Weight& weight : imported().weights) {
      if (weight.value.requires_grad()) {
        refuse(options.file.string(), " has the parameter ", weight.name,
               ", and only models are trained\nfreeze it, or move the loss into the model and use "
               "std.model_loss");
      }
      keep_in_state(weight);
    }
  }

  trainer::LossValue compute(const Batch& output, const Batch& batch) override {
    const Batch results = call({&output, &batch}, /*training=*/at::GradMode::is_enabled());
    trainer::LossValue loss{.mean = results["loss"]};
    for (const auto& [name, value] : results.tensors()) {
      if (value.numel() != 1) {
        refuse("\"", name, "\" has the shape ", value.sizes(),
               ", and must be one number\nexport the loss with reduction=\"mean\"");
      }
      if (name == "weight") {
        loss.weight = value.detach();
      } else if (name != "loss") {
        loss.terms.emplace_back(name, value.detach());
      }
    }
    return loss;
  }
};

}  // namespace
}  // namespace pytorch

TRAINER_PLUGIN("pytorch", "1.0.0", registry) {
  registry.add<pytorch::ImportedModel, pytorch::ModelOptions>(
      "Model", "A model that was written in Python, from a .pt2 or TorchScript file.");
  registry.add<pytorch::ImportedLoss, pytorch::LossOptions>(
      "Loss", "A loss that was written in Python, from a .pt2 or TorchScript file.");
}

#include <fnmatch.h>
#include <torch/torch.h>
#include <trainer/output_layer.h>
#include <trainer/pretrained.h>

#include <set>

#include "../../common/files.h"
#include "../components.h"
#include "adapted_pass.h"
#include "lora_options.h"
#include "peft.h"

namespace standard {
namespace {

using torch::nn::Module;

constexpr const char* kIsEmbedding =
    " is an embedding, which gets no adapter; name it in args.also_train instead";

bool is_named(const std::string& module, const Patterns& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), module.c_str(), 0) == 0 ||
           ::fnmatch(("*." + pattern).c_str(), module.c_str(), 0) == 0;
  });
}

std::string dotted(const std::string& module, const std::string& name) {
  return module.empty() ? name : module + "." + name;
}

at::Tensor matrix_of(const Module& module) {
  const auto parameters = module.named_parameters(/*recurse=*/false);
  const at::Tensor* weight = parameters.find("weight");
  return weight != nullptr && weight->dim() >= 2 ? *weight : at::Tensor();
}

at::Tensor add_factor(Module& owner, const char* name, const at::Tensor& values) {
  return owner.register_module(name, std::make_shared<Module>("Adapter"))
      ->register_parameter("weight", values);
}

class Lora : public trainer::Model, public trainer::AdaptsModel, public trainer::DefersOutputLayer {
 public:
  Lora(const LoraOptions& options, const trainer::Context& context)
      : options_(options), context_(context), base_(&context.create(options.model)) {
    TORCH_CHECK(dynamic_cast<AdaptsModel*>(base_) == nullptr, "args.model has adapters already");
    const Patterns targets =
        options.targets.empty() ? Patterns{"q_proj", "v_proj", "c_attn"} : options.targets;
    check_patterns(targets);
    for (const auto& module : base_->named_modules()) {
      for (const at::Tensor& parameter : module.value()->parameters(/*recurse=*/false)) {
        owners_[parameter.requires_grad_(false).unsafeGetTensorImpl()][module.key()] =
            module.value().get();
      }
    }
    train_whole();
    for (const auto& module : base_->named_modules()) {
      add_frozen(module.key(), *module.value(), is_named(module.key(), targets));
    }
    TORCH_CHECK(!adapters_.empty(), "args.also_train leaves no target for an adapter");
    register_base();
    first_sample_ = sample_of_base();
    if (options.adapter) {
      load_adapter(*options.adapter);
    }
  }

  trainer::Batch forward(const trainer::Batch& batch) override {
    if (frozen_.empty()) {
      return forward_base(batch);
    }
    AdaptedPass pass{
        .weights = &frozen_, .scale = scale(), .dropout = is_training() ? options_.dropout : 0};
    std::map<std::string, std::set<AdaptedPass::Use>> uses;
    if (is_training() && !std::exchange(has_checked_uses_, true)) {
      pass.on_use = [&](const FrozenWeight& frozen, auto use) { uses[frozen.module].insert(use); };
    }
    trainer::Batch output;
    pass.run([&] { output = forward_base(batch); });
    if (pass.on_use) {
      check_uses(uses);
    }
    return output;
  }

  void train(bool on) override {
    Module::train(on);
    base_->train(on);
  }
  using Module::to;
  void to(torch::Device device, bool non_blocking) override { base_->to(device, non_blocking); }

  Model& base() const override { return *base_; }
  trainer::NamedTensors adapters() const override { return adapters_; }

  void merge() override {
    const torch::NoGradGuard no_grad;
    for (const FrozenWeight& frozen : std::exchange(frozen_, {})) {
      frozen.weight.set_data(frozen.merged(scale()));
    }
  }

  trainer::NamedTensors write_adapter(const std::filesystem::path& folder) const override {
    PeftConfig own = config();
    if (!own.base.empty() && !std::ranges::equal(first_sample_, sample_of_base(), at::equal)) {
      context_.warn("the adapter was trained on other weights than those of " + own.base.string() +
                    ", as after -P, so it names no base model\nload it onto those other weights");
      own.base.clear();
    }
    own.write(folder);
    if (std::ranges::any_of(named_buffers().keys(), [](const std::string& name) {
          return name.ends_with("running_mean");
        })) {
      context_.warn(
          "PEFT's adapters do not hold BatchNorm's statistics; unless trainer.train.freeze has "
          "kept them as they were, export the merged weights instead");
    }
    trainer::NamedTensors tensors = trained();
    for (auto& entry : tensors) {
      entry.first.insert(0, kPeftPrefix);
    }
    return tensors;
  }

 private:
  double scale() const { return options_.alpha / static_cast<double>(options_.rank); }

  /// An output layer stays deferred only where its weight is all there is to it.
  trainer::Batch forward_base(const trainer::Batch& batch) const {
    if (!batch.contains(trainer::OutputLayer::kRequest)) {
      return base_->forward(batch);
    }
    trainer::Batch plain;
    for (const auto& [name, tensor] : batch.tensors()) {
      if (name != trainer::OutputLayer::kRequest) {
        plain.set(name, tensor);
      }
    }
    const bool defers = dynamic_cast<const trainer::DefersOutputLayer*>(base_) != nullptr;
    trainer::Batch output = base_->forward(defers ? batch : plain);
    if (const auto layer = trainer::OutputLayer::find_in(output);
        layer && std::ranges::any_of(frozen_, [&](const FrozenWeight& frozen) {
          return frozen.has_adapter() && frozen.weight.is_alias_of(layer->weight);
        })) {
      return {{"output", at::linear(layer->input, layer->weight, layer->bias)}};
    }
    return output;
  }

  void check_patterns(const Patterns& targets) const {
    std::vector<std::string> modules;
    std::vector<std::string> layers;
    std::set<std::string> ends;
    for (const auto& module : base_->named_modules()) {
      modules.push_back(module.key());
      if (matrix_of(*module.value()).defined()) {
        layers.push_back(module.key());
        ends.insert(module.key().substr(module.key().rfind('.') + 1));
      }
    }
    const auto require = [&](const char* key, const Patterns& patterns, const auto& names) {
      TORCH_CHECK(std::ranges::any_of(names, [&](auto& name) { return is_named(name, patterns); }),
                  "args.", key, ": no layer is called \"", c10::Join("\" or \"", patterns),
                  "\"; the names of the model's layers end in ", c10::Join(", ", ends));
    };
    for (const std::string& pattern : options_.targets) {
      require("targets", {pattern}, layers);
    }
    require("targets", targets, layers);
    for (const std::string& pattern : options_.transposed) {
      require("transposed", {pattern}, layers);
    }
    for (const std::string& pattern : options_.also_train) {
      require("also_train", {pattern}, modules);
    }
  }

  /// PEFT unties what it saves whole, so each layer that shares a weight must be listed.
  void train_whole() {
    const auto modules = base_->named_modules();
    const auto add = [&](const std::string& name,
                         const torch::OrderedDict<std::string, at::Tensor>& parameters) {
      whole_modules_.push_back(name);
      for (const auto& parameter : parameters) {
        if (!parameter->requires_grad()) {
          parameter->set_data(parameter->to(widest(*parameter)));
        }
        whole_.emplace_back(dotted(name, parameter.key()), parameter->requires_grad_());
      }
    };
    for (const auto& module : modules) {
      if (is_named(module.key(), options_.also_train)) {
        add(module.key(), module.value()->named_parameters());
      }
    }
    for (const auto& module : modules) {
      const at::Tensor weight = matrix_of(*module.value());
      if (weight.defined() && weight.requires_grad() &&
          std::ranges::count(whole_, dotted(module.key(), "weight"),
                             &trainer::NamedTensors::value_type::first) == 0) {
        add(module.key(), module.value()->named_parameters());
      }
    }
    // A tied output layer of transformers is no module here.
    if (const at::Tensor embedding = base_->parameters().front();
        dynamic_cast<trainer::Pretrained*>(base_) != nullptr && embedding.requires_grad() &&
        !modules.contains("lm_head")) {
      add("lm_head", {{"weight", embedding}});
    }
  }

  /// Enough to tell whether other weights have been loaded since.
  std::vector<at::Tensor> sample_of_base() const {
    constexpr int64_t kValues = 64;
    std::vector<at::Tensor> sample;
    for (const at::Tensor& weight : base_->parameters()) {
      if (!weight.requires_grad()) {
        sample.push_back(weight.flatten()
                             .slice(0, 0, kValues)
                             .to(at::kCPU, weight.scalar_type(), false, /*copy=*/true));
      }
    }
    return sample;
  }

  static at::ScalarType widest(const at::Tensor& weight) {
    return weight.is_floating_point() ? at::promote_types(weight.scalar_type(), at::kFloat)
                                      : weight.scalar_type();
  }

  /// Vectors are small, and need their precision.
  void set_type(const at::Tensor& weight) const {
    if (weight.dim() < 2 || options_.frozen_dtype == "fp32") {
      weight.set_data(weight.to(widest(weight)));
    } else if (options_.frozen_dtype == "bf16" && weight.is_floating_point()) {
      weight.set_data(weight.to(at::kBFloat16));
    }
  }

  void add_frozen(const std::string& name, Module& module, bool is_target) {
    for (const at::Tensor& weight : module.parameters(/*recurse=*/false)) {
      if (weight.requires_grad() || weight.numel() == 0) {
        continue;
      }
      set_type(weight);
      if (std::ranges::any_of(frozen_, [&](auto& known) { return known.weight.is_same(weight); }) &&
          (!is_target || module.named_children().contains("lora_A"))) {
        continue;
      }
      if (is_target && weight.is_same(matrix_of(module))) {
        frozen_.push_back(adapt(name, module, weight));
      } else if (weight.scalar_type() != widest(weight)) {
        frozen_.push_back({.module = name, .weight = weight});
      }
    }
  }

  /// As in PEFT, A starts as a linear layer does, and B at zero.
  FrozenWeight adapt(const std::string& name, Module& module, const at::Tensor& weight) {
    TORCH_CHECK(module.as<torch::nn::Embedding>() == nullptr, name, kIsEmbedding);
    for (const auto& [other_name, other] : owners_.at(weight.unsafeGetTensorImpl())) {
      TORCH_CHECK(
          other == &module, name, " shares its weight with ", other_name,
          ", so an adapter could not be merged into it; name it in args.also_train instead");
    }
    const bool is_transposed =
        weight.dim() == 2 && (dynamic_cast<trainer::HasTransposedWeight*>(&module) != nullptr ||
                              is_named(name, options_.transposed));
    std::vector<int64_t> down = (is_transposed ? weight.t() : weight).sizes().vec();
    std::vector<int64_t> up(down.size(), 1);
    up[0] = std::exchange(down[0], options_.rank);
    up[1] = options_.rank;
    const auto options = weight.options().dtype(widest(weight));
    const at::Tensor start =
        torch::nn::init::kaiming_uniform_(at::empty(down, options), std::sqrt(5));
    FrozenWeight frozen{.module = name,
                        .weight = weight,
                        .is_transposed = is_transposed,
                        .down = add_factor(module, "lora_A", start),
                        .up = add_factor(module, "lora_B", at::zeros(up, options))};
    adapters_.emplace_back(dotted(name, "lora_A.weight"), frozen.down);
    adapters_.emplace_back(dotted(name, "lora_B.weight"), frozen.up);
    return frozen;
  }

  /// Without a prefix, so that the base's files of weights fit.
  void register_base() {
    for (const auto& child : base_->named_children()) {
      register_module(child.key(), child.value());
    }
    for (const auto& own : base_->named_parameters(/*recurse=*/false)) {
      register_parameter(own.key(), own.value(), own.value().requires_grad());
    }
    for (const auto& own : base_->named_buffers(/*recurse=*/false)) {
      register_buffer(own.key(), own.value());
    }
  }

  trainer::NamedTensors trained() const {
    trainer::NamedTensors tensors = adapters_;
    tensors.insert(tensors.end(), whole_.begin(), whole_.end());
    return tensors;
  }

  PeftConfig config() const {
    const auto* pretrained = dynamic_cast<const trainer::Pretrained*>(base_);
    PeftConfig config{.rank = options_.rank,
                      .alpha = options_.alpha,
                      .dropout = options_.dropout,
                      .modules_to_save = whole_modules_,
                      .base = pretrained == nullptr ? "" : pretrained->source()};
    for (const FrozenWeight& frozen : frozen_) {
      if (frozen.has_adapter()) {
        config.target_modules.push_back(frozen.module);
        config.is_transposed = config.is_transposed || frozen.is_transposed;
      }
    }
    return config;
  }

  void load_adapter(const std::filesystem::path& folder) const {
    config().require_same_as(folder);
    const trainer::NamedTensors file = context_.read_weights(folder / "adapter_model.safetensors");
    std::map<std::string, at::Tensor> left(file.begin(), file.end());
    const torch::NoGradGuard no_grad;
    std::set<const void*> loaded;
    for (const auto& [name, tensor] : trained()) {
      const auto found = left.extract(std::string(kPeftPrefix) + name);
      TORCH_CHECK(found && found.mapped().sizes() == tensor.sizes(), folder.string(), " has no ",
                  name, " of the shape ", tensor.sizes(),
                  "; give args.targets the adapter's own targets");
      TORCH_CHECK(loaded.insert(tensor.unsafeGetTensorImpl()).second ||
                      tensor.equal(found.mapped().to(tensor.options())),
                  folder.string(), " has its own ", name, ", which is tied to another weight here");
      tensor.copy_(found.mapped());
    }
    TORCH_CHECK(left.empty(), folder.string(), " also has ", left.begin()->first,
                "; name its layer in args.targets or args.also_train");
  }

  /// Only a forward pass shows what a model does with a weight.
  void check_uses(std::map<std::string, std::set<AdaptedPass::Use>>& uses) const {
    using Use = AdaptedPass::Use;
    std::map<std::string, std::string> first_with;
    for (const FrozenWeight& frozen : frozen_) {
      const std::set<Use>& own = uses[frozen.module];
      if (own.contains(Use::kEmbedding)) {
        throw trainer::SetupError(frozen.module + kIsEmbedding);
      }
      if (own == std::set{Use::kTransposedProduct}) {
        throw trainer::SetupError(c10::str(frozen.module, " has a weight of ",
                                           frozen.is_transposed
                                               ? "[outputs, inputs]; take it out of"
                                               : "[inputs, outputs], as in GPT-2; name it in",
                                           " args.transposed"));
      }
      if (frozen.has_adapter() && own.empty()) {
        first_with.emplace("took no part in the first batch, so its adapter may never learn",
                           frozen.module);
      } else if (own.contains(Use::kMerged) && options_.dropout > 0) {
        first_with.emplace("is no linear layer, so args.dropout does not apply to it",
                           frozen.module);
      }
    }
    for (const auto& [problem, module] : first_with) {
      common::warn_once(context_, c10::str(module, " ", problem));
    }
  }

  LoraOptions options_;
  trainer::Context context_;
  Model* base_;
  /// The modules that have each parameter, by their names.
  std::map<const void*, std::map<std::string, const Module*>> owners_;
  std::vector<at::Tensor> first_sample_;
  std::vector<FrozenWeight> frozen_;
  trainer::NamedTensors adapters_;
  std::vector<std::string> whole_modules_;
  trainer::NamedTensors whole_;
  bool has_checked_uses_ = false;
};

}  // namespace

void add_lora(trainer::Registry& registry) {
  registry.add<Lora, LoraOptions>(
      "LoRA", "Trains small low-rank adapters on another model, which stays frozen.");
}

}  // namespace standard

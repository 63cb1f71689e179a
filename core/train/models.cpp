#include "core/train/models.h"

#include "core/base/error.h"
#include "core/base/error_context.h"

namespace trainer::core {
namespace {

void append(NamedTensors& all, const std::string& prefix,
            const torch::OrderedDict<std::string, at::Tensor>& tensors) {
  for (const auto& item : tensors) {
    all.emplace_back(prefix + item.key(), item.value());
  }
}

}  // namespace

Batch NamedModel::forward(const Batch& batch) {
  if (on_forward) {
    on_forward(batch);
  }
  Batch output;
  const auto pass = [&] { output = model_->forward(batch); };
  guarded(label_, [&] { forward_mode ? forward_mode(pass) : pass(); });
  return output;
}

NamedTensors Models::trainable(const std::vector<std::string>& names) const {
  NamedTensors parameters;
  for (const NamedModel& model : models_) {
    if (names.empty() || std::ranges::count(names, model.name()) > 0) {
      append(parameters, prefix(model), model.model().named_parameters());
    }
  }
  std::set<const void*> seen;
  NamedTensors unique;
  for (const auto& entry : parameters) {
    if (entry.second.requires_grad() && seen.insert(entry.second.unsafeGetTensorImpl()).second) {
      unique.push_back(entry);
    }
  }
  return unique;
}

void Models::remember_weights() {
  for (const auto& [name, tensor] : weights()) {
    known_.insert({name, {.tensor = tensor, .is_trainable = tensor.requires_grad()}});
  }
}

void Models::check_weights(Log& log) {
  for (const auto& [name, parameter] : trainable()) {
    const auto known = known_.find(name);
    if (known == known_.end() || !known->second.tensor.is_same(parameter)) {
      throw ConfigMistake(fmt::format(
          "the parameter {} was registered after its optimizer was made, so it would never be "
          "trained\nregister it in the model's constructor",
          name));
    }
    if (!std::exchange(known->second.is_trainable, true)) {
      log.warn_once(name +
                    " is not being trained, since it was frozen when its optimizer was made; "
                    "freeze it in the kStart event instead");
    }
  }
  for (const auto& [name, tensor] : weights()) {
    if (known_.insert({name, {.tensor = tensor, .is_trainable = false}}).second) {
      log.warn_once(name +
                    " was registered while the run went on, so its checkpoints will not fit a new "
                    "model, and -R will fail; register it in the model's constructor");
    }
  }
}

NamedTensors Models::parameters() const {
  NamedTensors parameters;
  for (const NamedModel& model : models_) {
    append(parameters, prefix(model), model.model().named_parameters());
  }
  return parameters;
}

NamedTensors Models::adapted_weights() const {
  NamedTensors frozen;
  for (const NamedModel& model : models_) {
    if (dynamic_cast<const AdaptsModel*>(&model.model()) != nullptr) {
      append(frozen, prefix(model), model.model().named_parameters());
    }
  }
  std::erase_if(frozen, [](const auto& entry) { return entry.second.requires_grad(); });
  return frozen;
}

NamedTensors Models::merge_adapters() {
  NamedTensors merged = weights();
  for (NamedModel& model : models_) {
    if (auto* adapted = dynamic_cast<AdaptsModel*>(&model.model())) {
      guarded(model.label(), [&] { adapted->merge(); });
      for (const auto& adapter : adapted->adapters()) {
        std::erase_if(merged, [&](auto& entry) { return entry.second.is_same(adapter.second); });
      }
    }
  }
  return merged;
}

NamedTensors Models::buffers() const {
  NamedTensors buffers;
  for (const NamedModel& model : models_) {
    append(buffers, prefix(model), model.model().named_buffers());
  }
  return buffers;
}

NamedTensors Models::weights() const {
  NamedTensors weights;
  for (const NamedModel& model : models_) {
    append(weights, prefix(model), model.model().named_parameters());
    append(weights, prefix(model), model.model().named_buffers());
  }
  return weights;
}

std::vector<at::Tensor> values_of(const NamedTensors& named) {
  std::vector<at::Tensor> values;
  values.reserve(named.size());
  for (const auto& entry : named) {
    values.push_back(entry.second);
  }
  return values;
}

EvalMode::EvalMode(Models& models) {
  for (NamedModel& model : models.all()) {
    for (const auto& module : model.model().modules()) {
      modes_.emplace_back(module, module->is_training());
    }
    model.model().eval();
  }
}

EvalMode::~EvalMode() {
  // Parents come first, so a child's own mode wins over the one that its parent hands down.
  for (const auto& [module, training] : modes_) {
    module->train(training);
  }
}

}  // namespace trainer::core

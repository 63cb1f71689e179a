#include "core/engine/models.h"

#include <torch/nn/modules/conv.h>

#include <set>

#include "core/base/guard.h"

namespace trainer::core {
namespace {

/// With fewer input channels than a vector register holds, oneDNN 3.7 writes out of bounds in the
/// channels-last backward pass of a strided 1 x 1 convolution.
bool breaks_channels_last(const std::shared_ptr<torch::nn::Module>& module) {
  constexpr std::int64_t kWidestVector = 16;
  const auto* convolution = module->as<torch::nn::Conv2d>();
  return convolution != nullptr && convolution->weight.is_cpu() &&
         convolution->weight.size(1) < kWidestVector &&
         convolution->weight.size(2) * convolution->weight.size(3) == 1 &&
         std::ranges::max(*convolution->options.stride()) > 1;
}

/// A convolution with channels-last weights gives channels-last results, whatever its input, so
/// the layout spreads through the model by itself.
void make_channels_last(Model& model) {
  for (const auto& module : model.modules()) {
    at::Tensor weight;
    if (const auto* convolution = module->as<torch::nn::Conv2d>()) {
      weight = convolution->weight;
    } else if (const auto* transposed = module->as<torch::nn::ConvTranspose2d>()) {
      weight = transposed->weight;
    }
    // Not contiguous(): with one input channel, it would keep strides that read as the old layout.
    if (weight.defined() && weight.is_leaf()) {
      weight.set_data(weight.detach().clone(at::MemoryFormat::ChannelsLast));
    }
  }
}

void append(NamedTensors& all, const std::string& prefix,
            const torch::OrderedDict<std::string, at::Tensor>& tensors) {
  for (const auto& item : tensors) {
    all.emplace_back(prefix + item.key(), item.value());
  }
}

}  // namespace

Batch NamedModel::forward(const Batch& batch) {
  return guarded(label_, [&] { return model_->forward(batch); });
}

void Models::add(std::string name, std::string label, Model& model, at::Device device,
                 bool channels_last) {
  guarded(label, [&] {
    model.to(device);
    if (channels_last && std::ranges::none_of(model.modules(), breaks_channels_last)) {
      make_channels_last(model);
    }
  });
  models_.emplace_back(std::move(name), std::move(label), model);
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

Evaluating::Evaluating(Models& models) {
  for (NamedModel& model : models.all()) {
    for (const auto& module : model.model().modules()) {
      modes_.emplace_back(module, module->is_training());
    }
    model.model().eval();
  }
}

Evaluating::~Evaluating() {
  // Parents come first, so a child's own mode wins over the one that its parent hands down.
  for (const auto& [module, training] : modes_) {
    module->train(training);
  }
}

}  // namespace trainer::core

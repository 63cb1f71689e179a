#pragma once

#include <trainer/model.h>

#include <list>
#include <string>
#include <vector>

#include "sdk/host/hosts.h"

namespace trainer::core {

/// LibTorch's words for a view() that channels-last tensors do not allow.
constexpr std::string_view kViewError =
    "view size is not compatible with input tensor's size and stride";

class NamedModel : public detail::ModelHost {
 public:
  NamedModel(std::string name, std::string label, Model& model)
      : name_(std::move(name)), label_(std::move(label)), model_(&model) {}

  Batch forward(const Batch& batch) override;
  Model& model() override { return *model_; }
  const Model& model() const { return *model_; }
  const std::string& name() const { return name_; }
  const std::string& label() const { return label_; }

 private:
  std::string name_;
  std::string label_;
  Model* model_;
};

/// A run's models. With several, each tensor's name starts with its model's.
class Models {
 public:
  void add(std::string name, std::string label, Model& model, at::Device device,
           bool channels_last);

  std::list<NamedModel>& all() { return models_; }

  /// The trainable parameters of the models in `names`, or of all; a tied one once.
  NamedTensors trainable(const std::vector<std::string>& names = {}) const;
  NamedTensors buffers() const;
  /// Parameters and buffers; a tied one under each of its names, as in PyTorch's state_dict().
  NamedTensors weights() const;

 private:
  std::string prefix(const NamedModel& model) const {
    return models_.size() > 1 ? model.name() + "." : "";
  }

  std::list<NamedModel> models_;
};

std::vector<at::Tensor> values_of(const NamedTensors& named);

/// Evaluation mode without gradients. Afterwards each submodule has the mode it had before.
class Evaluating {
 public:
  explicit Evaluating(Models& models);
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;
  ~Evaluating();

 private:
  at::NoGradGuard no_grad_;
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes_;
};

}  // namespace trainer::core

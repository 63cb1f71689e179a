#pragma once

#include <trainer/pretrained.h>

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/base/rank_monitor.h"
#include "core/log/log.h"
#include "sdk/host/fine_tuning.h"
#include "sdk/host/hosts.h"

namespace trainer::core {

/// One of a run's models, as trainer::ModelRef reaches it.
class NamedModel : public detail::ModelHost {
 public:
  NamedModel(std::string name, Label label, Model& model)
      : name_(std::move(name)), label_(std::move(label)), model_(&model) {}

  Batch forward(const Batch& batch) override;
  Model& model() override { return *model_; }
  const Model& model() const { return *model_; }
  const std::string& name() const { return name_; }
  const Label& label() const { return label_; }

  /// If set, it sees each batch that the model is called with.
  std::function<void(const Batch&)> on_forward;
  /// If set, each forward pass runs inside it.
  host::ForwardMode forward_mode;

 private:
  std::string name_;
  Label label_;
  Model* model_;
};

/// A run's models. With several, each tensor's name starts with its model's.
class Models {
 public:
  std::list<NamedModel>& all() { return models_; }
  const std::list<NamedModel>& all() const { return models_; }

  /// The trainable parameters of the models in `names`, or of all; a tied one once.
  NamedTensors trainable(const std::vector<std::string>& names = {}) const;
  /// Call it when the optimizers are made.
  void remember_weights();
  /// Throws for a trainable parameter that is new since then, and so is in no optimizer. Warns,
  /// once, of one that was unfrozen, and of any other new tensor.
  void check_weights(Log& log);
  NamedTensors parameters() const;
  NamedTensors buffers() const;
  /// Parameters and buffers; a tied one under each of its names, as in PyTorch's state_dict().
  NamedTensors weights() const;
  /// The frozen parameters of the models that are trained through adapters.
  NamedTensors adapted_weights() const;
  /// Adds all adapters into their models' weights. Returns the weights without the adapters.
  NamedTensors merge_adapters();

 private:
  std::string prefix(const NamedModel& model) const {
    return models_.size() > 1 ? model.name() + "." : "";
  }

  std::list<NamedModel> models_;
  struct Known {
    at::Tensor tensor;
    bool is_trainable;
  };
  std::map<std::string, Known> known_;
};

std::vector<at::Tensor> values_of(const NamedTensors& named);

/// Evaluation mode without gradients. Afterwards each submodule has the mode it had before.
class EvalMode {
 public:
  explicit EvalMode(Models& models);
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode();

 private:
  at::NoGradGuard no_grad_;
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes_;
};

}  // namespace trainer::core

#pragma once

#include <optional>
#include <string>

#include "core/engine/assembly.h"

namespace trainer::core {

/// What stands behind one component's trainer::Context.
class ComponentContext : public detail::ContextHost {
 public:
  ComponentContext(Run& run, Assembly& assembly, const Part& part,
                   std::optional<NamedTensors> own_parameters);

  /// It lives as long as the component, which may keep a reference to it.
  const Context& handle() const { return handle_; }

  const detail::RunFacts& facts() const override { return facts_; }
  void info(std::string_view message) override;
  void warn(std::string_view message) override;

  detail::ModelHost& model(std::string_view name) override { return assembly_->model(name); }
  detail::LossHost& loss() override { return assembly_->loss(); }
  detail::OptimizerHost& optimizer(std::string_view name) override {
    return assembly_->updater(name);
  }
  const Dataset* train_dataset() const override {
    return assembly_->training ? assembly_->training->dataset : nullptr;
  }
  const Dataset* validation_dataset() const override {
    return assembly_->validation ? assembly_->validation->dataset : nullptr;
  }
  NamedTensors parameters() override;
  NamedTensors weights() override { return assembly_->models.weights(); }
  Component& create(const Value& config) override;

  Progress progress() const override;
  bool has_validation() const override { return run_->settings().validation_dataset.has_value(); }
  const Scores& scores() const override { return run_->scores; }
  std::optional<double> monitored_score() const override;
  bool higher_is_better() const override { return run_->higher_is_better(); }
  bool validation_was_scheduled() const override { return run_->validation_was_scheduled; }
  bool monitor_changed() const override { return run_->monitor_changed; }
  void request_stop(std::string_view reason) override;

  void log_scalar(std::string_view name, double value) override;
  void log_image(std::string_view name, const at::Tensor& image) override;
  void log_audio(std::string_view name, const at::Tensor& samples, std::int64_t rate) override;

 private:
  Run* run_;
  Assembly* assembly_;
  std::string label_;
  std::optional<NamedTensors> own_parameters_;
  detail::RunFacts facts_;
  Context handle_{*this};
};

}  // namespace trainer::core

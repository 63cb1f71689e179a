#pragma once

#include "core/log/metrics_logger.h"
#include "core/log/run_folder.h"
#include "core/train/best_tracker.h"
#include "core/train/components.h"
#include "core/train/stop_requests.h"

namespace trainer::core {

/// The parts of a Session that its components can reach through their trainer::Context.
struct ContextServices {
  const RankContext& rank;
  const BestTracker& scores;
  MetricsLogger& logger;
  StopRequests& requests;
  std::function<Progress()> progress;
  RunFolder run_folder;
  /// The ComponentFactory sets this.
  std::function<std::shared_ptr<Dataset>(const Value& config, const fs::path& file)> open = {};
};

/// What stands behind one component's trainer::Context.
class ComponentContext : public detail::ContextHost {
 public:
  using CreateNested = std::function<Component&(const Value& config)>;

  /// `own_parameters` are those of an optimizer. Other components see all trainable ones.
  ComponentContext(const ContextServices& services, Components& components,
                   const ComponentInstance& instance, std::optional<NamedTensors> own_parameters,
                   CreateNested create_nested);

  /// It lives as long as the component, which may keep a reference to it.
  const Context& handle() const { return handle_; }

  const detail::RunFacts& facts() const override { return facts_; }
  fs::path run_folder() const override { return services_->run_folder.location(); }
  void info(std::string_view message) override { services_->rank.log.info(labelled(message)); }
  void warn(std::string_view message) override { services_->rank.log.warn(labelled(message)); }

  detail::ModelHost& model(std::string_view name) override { return all().find_model(name); }
  detail::LossHost& loss() override { return all().find_loss(); }
  detail::OptimizerHost& optimizer(std::string_view name) override {
    return all().find_updater(name);
  }
  const Dataset* train_dataset() const override;
  const Dataset* validation_dataset() const override;
  const ClassNames& class_names() const override { return all().data_info.class_names; }
  std::optional<std::int64_t> data_size(
      std::string_view name, const std::function<std::int64_t(const Dataset&)>& measure) override;
  NamedTensors parameters() override;
  NamedTensors weights() override { return all().models.weights(); }
  NamedTensors read_weights(const fs::path& source) override;
  Component& create(const Value& config) override { return create_nested_(config); }
  std::shared_ptr<Dataset> open(const Value& config, const fs::path& file) override {
    return services_->open(config, file);
  }

  Progress progress() const override;
  bool has_validation() const override;
  const Scores& scores() const override { return best().scores(); }
  std::optional<double> monitored_score() const override { return best().monitored_score(); }
  bool higher_is_better() const override { return best().higher_is_better(); }
  bool validation_was_scheduled() const override { return best().validation_was_scheduled(); }
  bool monitor_changed() const override { return best().monitor_changed(); }
  void request_stop(std::string_view reason) override;

  void log_scalar(std::string_view name, double value) override;
  void log_image(std::string_view name, const at::Tensor& image) override;
  void log_audio(std::string_view name, const at::Tensor& samples, std::int64_t rate) override;

 private:
  Components& all() const { return *components_; }
  const BestTracker& best() const { return services_->scores; }
  std::string labelled(std::string_view text) const { return fmt::format("{}: {}", label_, text); }

  const ContextServices* services_;
  Components* components_;
  std::string label_;
  std::optional<NamedTensors> own_parameters_;
  CreateNested create_nested_;
  detail::RunFacts facts_;
  Context handle_{*this};
};

}  // namespace trainer::core

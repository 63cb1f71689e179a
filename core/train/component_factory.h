#pragma once

#include "core/train/component_context.h"

namespace trainer::core {

/// What a Session is for, which decides the datasets that it needs.
enum class Stage : std::uint8_t { kTrain, kValidate, kPredict };

/// Makes the components that a config names, and wires them together. It must outlive them.
class ComponentFactory {
 public:
  explicit ComponentFactory(ContextServices services);
  ComponentFactory(const ComponentFactory&) = delete;
  ComponentFactory& operator=(const ComponentFactory&) = delete;

  /// Fills `components`, in the order that trainer::Context promises. A collective.
  void create_all(Stage stage, const RunFolder& resume_from, Components& components);

  /// A dataset that is never made, and only opens the files of --predict.
  const ComponentInstance& reader(const Value& config);
  /// The samples of a file, or null if that dataset does not read such files.
  std::shared_ptr<Dataset> open(const Value& config, const fs::path& file);

 private:
  /// Looks a component up and gathers its arguments, without making it.
  ComponentInstance declare(const Value& config) const;
  ComponentInstance& create(const Value& config,
                            const std::optional<NamedTensors>& parameters = {});
  template <class T>
  Labelled<T> create_as(const Value& config, const std::optional<NamedTensors>& parameters = {});
  /// `resume_from` matters only for the training set.
  DataSource create_source(const DatasetSlot& slot, Stream stream, const RunFolder& resume_from);
  void create_sampler();
  void create_models();
  std::pair<Labelled<Optimizer>, host::OptimizerShard*> create_optimizer(
      const Value& config, const NamedTensors& parameters);
  void create_updaters();
  bool syncs_batch_norm() const;
  std::unique_ptr<GradientSync> create_gradient_sync(const NamedTensors& parameters) const;

  ContextServices services_;
  const RankContext* rank_;
  Components* all_ = nullptr;
  std::map<std::string, ComponentInstance> readers_;
};

}  // namespace trainer::core

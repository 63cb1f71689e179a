#pragma once

#include "core/train/component_context.h"

namespace trainer::core {

/// What a Session is for, which decides the datasets that it needs.
enum class Stage : std::uint8_t { kTrain, kValidate, kPredict };

/// Makes the components that a config names, and wires them together. It must outlive them.
class ComponentFactory {
 public:
  explicit ComponentFactory(ContextServices services)
      : services_(std::move(services)), rank_(&services_.rank) {}

  /// Fills `components`, in the order that trainer::Context promises. A collective.
  void create_all(Stage stage, Components& components);

  /// Looks a component up and gathers its arguments, without making it.
  ComponentInstance declare(const Value& config) const;

 private:
  ComponentInstance& create(const Value& config,
                            const std::optional<NamedTensors>& parameters = {});
  template <class T>
  Labelled<T> create_as(const Value& config, const std::optional<NamedTensors>& parameters = {});
  DataSource create_source(const DatasetSlot& slot, Stream stream);
  void create_models();
  void create_updaters();
  bool syncs_batch_norm() const;
  std::unique_ptr<GradientSync> create_gradient_sync(const NamedTensors& parameters) const;

  ContextServices services_;
  const RankContext* rank_;
  Components* all_ = nullptr;
};

}  // namespace trainer::core

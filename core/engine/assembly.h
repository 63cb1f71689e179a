#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "core/engine/models.h"
#include "core/engine/updater.h"

namespace trainer::core {

class ComponentContext;

/// One component, as the host keeps it.
struct Part {
  /// Its table in the config: "callbacks.ema".
  std::string location;
  std::string label;
  const Definition* definition = nullptr;
  /// Its args, with the tables that it declared outside them.
  Value args;
  std::unique_ptr<ComponentContext> context;
  std::shared_ptr<Component> component;
};

/// The components that a config names, made and wired together. Making it is a collective.
class Assembly : private detail::LossHost {
 public:
  explicit Assembly(Run& run);
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;
  ~Assembly() override;

  /// Runs the handlers of an event.
  void fire(Event event);
  bool has_started() const { return has_started_; }

  /// Optimizers got their parameters at the start, so one that was frozen then is never trained.
  void warn_of_unfrozen();

  /// Looks a component up and gathers its arguments, without making it.
  Part& declare(const Value& config);
  /// Makes a component, which lives as long as this object.
  Part& create(const Value& config, std::optional<NamedTensors> own_parameters = {});
  const std::list<Part>& parts() const { return parts_; }

  // These throw if the config has no such component.
  NamedModel& model(std::string_view name);
  detail::LossHost& loss();
  Updater& updater(std::string_view name);

  std::optional<Source> training;
  std::optional<Source> validation;
  Models models;
  std::list<Updater> updaters;
  Named<Labelled<Metric>> metrics;
  Labelled<Trainer> trainer;

 private:
  using Handler = std::pair<const Part*, std::function<void()>>;
  class Subscriptions;

  LossValue compute(const Batch& output, const Batch& batch) override;

  template <class T>
  Labelled<T> make(const Value& config, std::optional<NamedTensors> own_parameters = {});
  void assemble();
  void release();
  Source make_source(const DatasetSlot& slot, Stream stream);
  void make_models();
  void make_updaters();

  Run* run_;
  bool has_started_ = false;
  std::list<Part> parts_;
  std::set<std::string> known_trainable_;
  Labelled<Loss> loss_;
  std::map<Event, std::vector<Handler>> handlers_;
};

}  // namespace trainer::core

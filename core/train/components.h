#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "core/checkpoint/data_info.h"
#include "core/train/channels_last.h"
#include "core/train/models.h"
#include "core/train/updater.h"

namespace trainer::core {

/// One component of a run, with what it was made from.
struct ComponentInstance {
  /// Its table in the config, such as "callbacks.ema".
  std::string table;
  Label label;
  const Definition* definition = nullptr;
  /// Its args, with the tables that it declared outside them.
  Value args;
  std::unique_ptr<detail::ContextHost> context = {};
  std::shared_ptr<Component> component = {};
  /// A model's `weights`, if it has that key.
  std::optional<fs::path> weights = {};
  /// Set for an optimizer whose state is split over the ranks.
  std::shared_ptr<host::OptimizerShard> shard = {};
};

/// The state of stateful components and of gradient scalers, by the names of their tables.
using ComponentStates = std::map<std::string, TensorMap>;

/// The components that a config names. A ComponentFactory fills it.
class Components : detail::LossHost {
 public:
  Components() = default;
  Components(const Components&) = delete;
  Components& operator=(const Components&) = delete;
  ~Components() override;

  // These throw if the config has no such component.
  NamedModel& find_model(std::string_view name);
  Updater& find_updater(std::string_view name);
  detail::LossHost& find_loss();

  void subscribe(Event event, const Label& label, std::function<void()> handler);
  /// Runs the handlers of an event, in the order in which they subscribed.
  void fire(Event event);

  /// A component has called this function of its Context. A replayed CUDA graph would leave out
  /// such a call in train_step, and whatever depends on its result.
  void note_context_call(const char* function);

  /// The file of a checkpoint that holds the weights which validation scores.
  std::string scored_weights() const;

  /// The tensors are the live ones, not copies. A sharded optimizer's are whole on rank 0, and
  /// absent on the others, which makes this a collective.
  ComponentStates state_dict();
  /// `saved` gives the tensors that were saved under a name, if there are any.
  void load_state_dict(const std::function<std::optional<TensorMap>(const std::string&)>& saved,
                       Log& log);

  ChannelsLast channels_last;
  /// All components, each after those that it is made of.
  std::list<ComponentInstance> instances;
  std::optional<DataSource> training;
  std::optional<DataSource> validation;
  DataInfo data_info;
  Models models;
  Labelled<Loss> loss;
  std::list<Updater> updaters;
  Named<Labelled<Metric>> metrics;
  Labelled<Trainer> trainer;
  std::atomic<bool> in_train_step = false;
  /// How often note_context_call has been called.
  std::atomic<std::int64_t> context_calls = 0;

 private:
  LossValue compute(const Batch& output, const Batch& batch) override;
  Loss& loss_component() override { return *loss.component; }

  std::map<Event, std::vector<std::pair<Label, std::function<void()>>>> handlers_;
};

}  // namespace trainer::core

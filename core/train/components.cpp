#include "core/train/components.h"

#include <ranges>

#include "core/base/error_context.h"
#include "core/checkpoint/checkpoint.h"

namespace trainer::core {
namespace {

/// The entry called `name`, or for an empty name the only one.
template <class List>
auto& find_named(List& list, std::string_view name, const char* kind) {
  std::vector<std::string> names;
  for (auto& entry : list) {
    if (entry.name() == name || (name.empty() && list.size() == 1)) {
      return entry;
    }
    names.push_back(entry.name());
  }
  throw std::out_of_range(
      name.empty() ? fmt::format("it needs one {0}, and the config has several: {1}", kind,
                                 fmt::join(names, ", "))
                   : fmt::format("it needs [{}s.{}], which the config does not have", kind, name));
}

template <class Use>
void for_each_graph(std::list<Updater>& updaters, const Use& use) {
  for (Updater& updater : updaters) {
    if (host::StepGraph* graph = updater.graph()) {
      use(*graph);
    }
  }
}

std::string scaler_state_name(const Updater& updater) { return "loss_scale." + updater.name(); }

}  // namespace

// A component may use earlier ones, and its own context, while it is destroyed.
Components::~Components() {
  handlers_.clear();
  for (ComponentInstance& instance : instances | std::views::reverse) {
    const Activity activity(instance.label);
    instance.component.reset();
  }
}

NamedModel& Components::find_model(std::string_view name) {
  return find_named(models.all(), name, "model");
}

Updater& Components::find_updater(std::string_view name) {
  return find_named(updaters, name, "optimizer");
}

detail::LossHost& Components::find_loss() {
  if (loss.component == nullptr) {
    throw std::out_of_range("it needs a [loss_function], and the config has none");
  }
  return *this;
}

LossValue Components::compute(const Batch& output, const Batch& batch) {
  return guarded(loss.label, [&] { return loss.component->compute(output, batch); });
}

void Components::subscribe(Event event, const Label& label, std::function<void()> handler) {
  handlers_[event].emplace_back(label, std::move(handler));
}

void Components::fire(Event event) {
  for (const auto& [label, handler] : handlers_[event]) {
    guarded(label, handler);
  }
  if (event != Event::kStepStart && event != Event::kStepEnd && !handlers_[event].empty()) {
    for_each_graph(updaters, [](host::StepGraph& graph) { graph.expect_change(); });
  }
}

void Components::note_context_call(const char* function) {
  ++context_calls;
  if (in_train_step) {
    for_each_graph(updaters, [&](host::StepGraph& graph) {
      graph.give_up(fmt::format("it calls Context::{}, which a replay would leave out", function));
    });
  }
}

std::string Components::scored_weights() const {
  std::string file = kWeightsFile;
  for (const ComponentInstance& instance : instances) {
    if (const auto* swapper = dynamic_cast<const SwapsWeights*>(instance.component.get());
        swapper != nullptr && validation && swapper->swaps_weights()) {
      file = state_file(instance.table, 0);
    }
  }
  return file;
}

ComponentStates Components::state_dict() {
  ComponentStates states;
  for (const ComponentInstance& instance : instances) {
    if (const auto* stateful = dynamic_cast<const Stateful*>(instance.component.get())) {
      detail::StateData data;
      State state(data);
      guarded(instance.label, [&] { stateful->save_state(state); });
      states[instance.table] =
          instance.shard ? instance.shard->gather(data.tensors) : std::move(data.tensors);
    }
  }
  for (Updater& updater : updaters) {
    if (const auto& scaler = updater.grad_scaler()) {
      states[scaler_state_name(updater)] = scaler->state();
    }
  }
  return states;
}

void Components::load_state_dict(
    const std::function<std::optional<TensorMap>(const std::string&)>& saved, Log& log) {
  for (const ComponentInstance& instance : instances) {
    auto* stateful = dynamic_cast<Stateful*>(instance.component.get());
    if (stateful == nullptr) {
      continue;
    }
    if (auto tensors = saved(instance.table)) {
      detail::StateData data{instance.shard ? instance.shard->own_part(*tensors)
                                            : std::move(*tensors)};
      guarded(instance.label, [&] { stateful->load_state(State(data)); });
    } else {
      log.warn_once(instance.label.text + " is not in the checkpoint, so it starts afresh");
    }
  }
  for (Updater& updater : updaters) {
    const auto tensors = saved(scaler_state_name(updater));
    if (auto& scaler = updater.grad_scaler(); scaler && tensors) {
      scaler->load(*tensors);
    }
  }
}

}  // namespace trainer::core

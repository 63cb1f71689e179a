#include "core/engine/states.h"

#include "core/base/guard.h"
#include "core/engine/state_files.h"

namespace trainer::core {

States capture_states(Assembly& assembly) {
  States states;
  for (const Part& part : assembly.parts()) {
    if (const auto* stateful = dynamic_cast<const Stateful*>(part.component.get())) {
      detail::StateData data;
      State state(data);
      guarded(part.label, [&] { stateful->save_state(state); });
      states[part.location] = std::move(data.tensors);
    }
  }
  for (Updater& updater : assembly.updaters) {
    if (const auto& scale = updater.loss_scale()) {
      states[loss_scale_location(updater.name())] = scale->state();
    }
  }
  return states;
}

void restore_states(Assembly& assembly, Log& log,
                    const std::function<std::optional<TensorMap>(const std::string&)>& saved) {
  for (const Part& part : assembly.parts()) {
    auto* stateful = dynamic_cast<Stateful*>(part.component.get());
    if (stateful == nullptr) {
      continue;
    }
    if (auto tensors = saved(part.location)) {
      detail::StateData data{std::move(*tensors)};
      guarded(part.label, [&] { stateful->load_state(State(data)); });
    } else {
      log.warn_once(part.label + " is not in the checkpoint, so it starts afresh");
    }
  }
  for (Updater& updater : assembly.updaters) {
    const auto tensors = saved(loss_scale_location(updater.name()));
    if (auto& scale = updater.loss_scale(); scale && tensors) {
      scale->load(*tensors);
    }
  }
}

}  // namespace trainer::core

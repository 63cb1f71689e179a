#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "core/checkpoint/tensors.h"
#include "core/engine/assembly.h"

namespace trainer::core {

/// What stateful components and loss scales remember, by their locations.
using States = std::map<std::string, TensorMap>;

/// The tensors are the live ones, not copies.
States capture_states(Assembly& assembly);

/// `saved` gives a location's tensors, if there are any.
void restore_states(Assembly& assembly, Log& log,
                    const std::function<std::optional<TensorMap>(const std::string&)>& saved);

}  // namespace trainer::core

#pragma once

#include <vector>

#include "core/checkpoint/class_names.h"
#include "core/checkpoint/weights_path.h"

namespace trainer::core {

/// Safetensors, and then the formats of the installed runtime plugins.
std::vector<const host::WeightsFormat*> weights_formats();

/// Reads a run folder, a checkpoint's folder, a file of weights, or shards with their index. A
/// file's format is told by its content, not by its name.
std::vector<StateDict> read_weights(const fs::path& source);

/// The names of the classes that were saved with those weights, if any were.
ClassNames read_class_names(const fs::path& source);

}  // namespace trainer::core

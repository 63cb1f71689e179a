#pragma once

#include <vector>

#include "core/base/file.h"
#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

/// Safetensors, and then the formats of the installed runtime plugins.
std::vector<const host::WeightsFormat*> weights_formats();

/// The file that a path stands for. For a run folder, that is the weights of its latest checkpoint.
fs::path weights_file(const fs::path& path);

/// Reads a run folder, a checkpoint's folder or a file of weights. A file's format is told by its
/// content, not by its name.
std::vector<StateDict> read_weights(const fs::path& source);

}  // namespace trainer::core

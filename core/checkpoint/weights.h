#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/checkpoint/state_dicts.h"

namespace trainer::core {

/// The file that a path stands for: for a run folder, the weights of its latest checkpoint.
fs::path weights_file(const fs::path& path);

/// Reads a run folder, a checkpoint's folder, a safetensors file or a torch.save file. The format
/// is told by content, not by name.
std::vector<StateDict> read_weights(const fs::path& source);

/// Writes the weights of `source` as a new .safetensors or .pt file. Returns how many tensors.
std::size_t export_weights(const fs::path& source, const fs::path& target);

}  // namespace trainer::core

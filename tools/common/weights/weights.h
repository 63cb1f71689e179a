#pragma once

#include <vector>

#include "core/checkpoint/data_info.h"
#include "tools/common/weights/weights_path.h"

namespace trainer::cli {

/// Safetensors, and then the formats of the installed runtime plugins.
std::vector<const host::WeightsFormat*> weights_formats();

/// Reads a run folder, a checkpoint's folder, a file of weights, or shards with their index. A
/// file's format is told by its content, not by its name.
std::vector<StateDict> read_weights(const fs::path& source);

/// What was saved with those weights about their data.
DataInfo read_data_info(const fs::path& source);

}  // namespace trainer::cli

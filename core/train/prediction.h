#pragma once

#include "core/train/components.h"

namespace trainer::core {

/// The dataset whose `open` function and batch size serve for predictions.
const DatasetSlot& prediction_slot(const Settings& settings);

/// Runs the trainer's `predict` on one file, which `reader` opens. Each output is named
/// `output_stem` and an extension. Returns whether there was any output.
bool predict_file(const RankContext& rank, Components& components, const ComponentInstance& reader,
                  const fs::path& input, const fs::path& output_stem);

}  // namespace trainer::core

#pragma once

#include "core/train/component_factory.h"

namespace trainer::core {

/// The dataset whose `open` function and batch size serve for predictions.
const DatasetSlot& prediction_slot(const Settings& settings);

/// One input of --predict, and where its results go.
struct PredictionFiles {
  fs::path input;
  /// Each output is named this and an extension.
  fs::path output_stem;
  std::function<void(const Prediction::Row&)> add_row = [](const Prediction::Row& /*row*/) {};
};

/// Runs the trainer's `predict` on one file. Returns whether there was any
/// output.
bool predict_file(const RankContext& rank, Components& components, ComponentFactory& factory,
                  const PredictionFiles& files);

}  // namespace trainer::core

#pragma once

#include "core/train/session.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// The dataset whose `open` function and batch size serve for predictions.
const DatasetSlot& prediction_slot(const Settings& settings);

/// One input of --predict, and where its results go.
struct PredictionFiles {
  fs::path input;
  /// Each output is named this and an extension.
  fs::path output_stem;
  std::function<void(const Prediction::Row&)> add_row = [](const Prediction::Row& /*row*/) {};
};

/// Runs the trainer's `predict` on one file. Returns whether there was any output.
bool predict_file(core::Session& session, const PredictionFiles& files);

}  // namespace trainer::cli

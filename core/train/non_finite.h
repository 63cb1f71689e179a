#pragma once

#include <string>

#include "core/train/updater.h"

namespace trainer::core {

/// One step's samples and updates, which are kept until its results have been read.
struct StepRecord {
  std::int64_t step = 0;
  std::vector<MicroBatch> micro_batches;
  std::vector<Update> updates = {};
};

/// Says which samples, on which ranks, are behind an update that was not finite. A collective.
std::string explain_non_finite(const StepRecord& step, const Update& update, const Group& group);

}  // namespace trainer::core

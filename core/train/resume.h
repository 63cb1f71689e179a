#pragma once

// The steps of -R, in their order. None of them changes a file.

#include "core/checkpoint/checkpoint.h"
#include "core/config/compare.h"
#include "core/log/run_folder.h"
#include "core/train/components.h"

namespace trainer::core {

/// The run's newest checkpoint that is whole. A run that `trains` may have none yet. A collective.
std::optional<Checkpoint> find_checkpoint(const RankContext& rank, const RunFolder& run,
                                          bool trains);

/// Throws for a change since the checkpoint that makes this another run, and warns of the others.
ConfigChanges check_resumable(const RankContext& rank, const Components& components,
                              const DataFingerprints& fingerprints, const Checkpoint& checkpoint);

/// Loads the weights, and this rank's buffers and component states.
void load_checkpoint(const RankContext& rank, Components& components, const Checkpoint& checkpoint);

}  // namespace trainer::core

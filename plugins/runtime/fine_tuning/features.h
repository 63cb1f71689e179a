#pragma once

// What host::FineTuningPlugin hands out.

#include "sdk/host/fine_tuning.h"

namespace trainer::fine_tuning {

host::ForwardMode freeze(const host::ModelTensors& model, const std::vector<std::string>& patterns);
/// Norms whose running statistics are among `buffers` work as in evaluation mode.
host::ForwardMode freeze_statistics(const NamedTensors& buffers);
host::SyncedForward sync_batch_norm(const host::AllReduce& all_reduce);
host::ForwardMode recompute_activations(c10::Device device);
std::unique_ptr<host::OptimizerShard> shard(const NamedTensors& parameters,
                                            host::OptimizerShard::Ranks ranks);

}  // namespace trainer::fine_tuning

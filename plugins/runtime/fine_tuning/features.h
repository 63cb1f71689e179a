#pragma once

// What host::FineTuningPlugin hands out.

#include "sdk/host/fine_tuning.h"

namespace trainer::fine_tuning {

host::ForwardMode freeze_statistics(const NamedTensors& buffers);
host::ForwardMode recompute_activations(c10::Device device);
std::unique_ptr<host::OptimizerShard> shard(const NamedTensors& parameters,
                                            host::OptimizerShard::Ranks ranks);

}  // namespace trainer::fine_tuning

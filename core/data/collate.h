#pragma once

#include <trainer/batch.h>

#include <cstdint>
#include <span>

namespace trainer::core {

/// Stacks the samples' tensors along a new first dimension, and joins their texts. `indices` name
/// the samples in errors.
Batch stack_samples(std::span<const Batch> samples, std::span<const std::int64_t> indices);

}  // namespace trainer::core

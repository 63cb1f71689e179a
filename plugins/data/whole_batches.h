#pragma once

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace data {

inline at::Tensor as_tensor(std::span<const int64_t> indices) {
  return at::tensor(c10::IntArrayRef(indices.data(), indices.size()));
}

/// The dataset's own batch, or an empty one if it serves none.
inline trainer::Batch batch_of(const trainer::Dataset& dataset, std::span<const int64_t> indices,
                               std::span<trainer::Random> randoms) {
  const auto* server = dynamic_cast<const trainer::ServesBatches*>(&dataset);
  return server == nullptr ? trainer::Batch() : server->get_batch(indices, randoms);
}

}  // namespace data

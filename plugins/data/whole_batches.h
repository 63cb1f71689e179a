#pragma once

#include <torch/torch.h>
#include <trainer/plugin.h>

namespace data {

/// A dataset that reads whole batches, and serves one sample as a batch of one.
class BatchedDataset : public trainer::Dataset, public trainer::ServesBatches {
 public:
  trainer::Batch get(int64_t index, trainer::Random& random) const final {
    trainer::Batch sample = get_batch({&index, 1}, {&random, 1});
    for (const auto& [name, tensor] : sample.tensors()) {
      sample.set(name, tensor[0]);
    }
    return sample;
  }
};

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

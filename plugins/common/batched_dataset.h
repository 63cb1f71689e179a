#pragma once

#include <trainer/dataset.h>

namespace common {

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

}  // namespace common

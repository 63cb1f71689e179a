#pragma once

// trainer/plugin.h leaves this header out, since a plugin may have a Sampler of its own.

#include <trainer/component.h>
#include <trainer/random.h>

#include <cstdint>
#include <vector>

namespace trainer {

/// Chooses the samples of each epoch from Context::train_dataset, and their order. The host cuts
/// that list into global batches, and those into the ranks' shares.
class TRAINER_API Sampler : public Component {
 public:
  static constexpr Kind kKind = Kind::kSampler;
  ~Sampler() override;

  /// The number of samples in every epoch.
  virtual std::int64_t size() const = 0;
  /// `size` indices, which may repeat. They must depend on nothing but the arguments and the data,
  /// and `random` depends only on the seed and the epoch. A loader thread may call it.
  virtual std::vector<std::int64_t> order(std::int64_t epoch, Random& random) const = 0;
};

}  // namespace trainer

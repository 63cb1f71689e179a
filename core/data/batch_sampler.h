#pragma once

#include <trainer/random.h>

#include <cstdint>
#include <vector>

#include "core/data/epoch_orders.h"

namespace trainer::core {

/// Keys that keep a run's streams of random numbers apart.
enum class Stream : std::uint8_t {
  kOrder,
  kTrainSample,
  kValidationSample,
  kStep,
  kValidation,
  kEpochStart
};

inline Random random_for(std::uint64_t seed, Stream stream, std::int64_t first,
                         std::int64_t second) {
  return {seed, static_cast<std::uint64_t>(stream), static_cast<std::uint64_t>(first),
          static_cast<std::uint64_t>(second)};
}

/// Which samples make each batch. An epoch's order is a pure function of the seed and the epoch.
/// It is cut into global batches and those into the ranks' shares, with nothing padded.
struct BatchSampler {
  std::int64_t epoch_size = 0;
  std::int64_t global_batch = 1;
  bool shuffle = false;
  bool drop_last = false;
  std::uint64_t seed = 0;
  /// If it is set and gives any indices, they take the place of the shuffle.
  std::shared_ptr<EpochOrders> orders = {};
  /// Whether a plugin's sampler lists the samples, so that some may come twice.
  bool may_repeat = false;

  /// The global batches that remain after `offset` samples of an epoch.
  std::int64_t batches_from(std::int64_t offset) const;

  /// The size of the global batch that starts at `offset`.
  std::int64_t batch_size_at(std::int64_t offset) const;

  /// The position in the epoch at which a rank's part of the global batch at `offset` starts.
  std::int64_t share_start(std::int64_t offset, int rank, int world_size) const;

  /// One rank's part of the global batch at `offset`. Parts differ in size by one at most, and
  /// can be empty.
  std::vector<std::int64_t> share(std::int64_t epoch, std::int64_t offset, int rank,
                                  int world_size) const;
};

}  // namespace trainer::core

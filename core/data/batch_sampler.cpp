#include "core/data/batch_sampler.h"

#include <algorithm>
#include <bit>

namespace trainer::core {
namespace {

/// A keyed shuffle of 0..size-1 that needs no table, so a billion samples cost no memory and no
/// start-up time: a Feistel network, applied again until its result is in range.
class Permutation {
 public:
  Permutation(std::int64_t size, std::uint64_t key)
      : size_(static_cast<std::uint64_t>(size)),
        key_(key),
        // Halves of under three bits mix poorly.
        half_bits_(std::max(3U, (static_cast<unsigned>(std::bit_width(size_)) + 1) / 2)) {}

  std::int64_t operator()(std::int64_t position) const {
    std::uint64_t value = scramble(static_cast<std::uint64_t>(position));
    while (value >= size_) {
      value = scramble(value);
    }
    return static_cast<std::int64_t>(value);
  }

 private:
  std::uint64_t scramble(std::uint64_t value) const {
    constexpr std::uint64_t kRounds = 8;
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    std::uint64_t left = value >> half_bits_;
    std::uint64_t right = value & mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left ^= Random{key_ ^ ((right * kRounds) + round)}.bits() & mask;
      std::swap(left, right);
    }
    return (left << half_bits_) | right;
  }

  std::uint64_t size_;
  std::uint64_t key_;
  unsigned half_bits_;
};

}  // namespace

std::int64_t BatchSampler::batches_from(std::int64_t offset) const {
  const std::int64_t left = std::max<std::int64_t>(epoch_size - offset, 0);
  return (left / global_batch) + (!drop_last && left % global_batch > 0 ? 1 : 0);
}

std::int64_t BatchSampler::batch_size_at(std::int64_t offset) const {
  return std::min(global_batch, epoch_size - offset);
}

std::int64_t BatchSampler::share_start(std::int64_t offset, int rank, int world_size) const {
  const std::int64_t size = batch_size_at(offset);
  return offset + (rank * (size / world_size)) + std::min<std::int64_t>(rank, size % world_size);
}

std::vector<std::int64_t> BatchSampler::share(std::int64_t epoch, std::int64_t offset, int rank,
                                              int world_size) const {
  const auto start_of = [&](int part) { return share_start(offset, part, world_size); };
  if (const auto listed =
          orders ? orders->get(epoch, random_for(seed, Stream::kOrder, epoch, 0)) : nullptr;
      listed && !listed->empty()) {
    return {listed->begin() + start_of(rank), listed->begin() + start_of(rank + 1)};
  }
  const Permutation order(epoch_size, random_for(seed, Stream::kOrder, epoch, 0).bits());
  std::vector<std::int64_t> indices;
  for (std::int64_t position = start_of(rank), end = start_of(rank + 1); position < end;
       ++position) {
    indices.push_back(shuffle ? order(position) : position);
  }
  return indices;
}

}  // namespace trainer::core

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace trainer::shm {

/// Memory that the launcher maps before it forks, and so all its ranks share. It has no name, so
/// nothing is left behind, and a container's small /dev/shm does not limit it.
class SharedRegion {
 public:
  static constexpr std::size_t kSlotBytes = std::size_t{512} << 10U;

  /// One rank's part of one exchange.
  struct Slot {
    /// What the rank takes the exchange to be.
    alignas(64) std::uint64_t purpose;
    alignas(64) std::byte bytes[kSlotBytes];  // NOLINT(*-avoid-c-arrays): never initialised
  };

  explicit SharedRegion(int ranks);
  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  /// The slots of the next exchange, by rank. Two sets take turns, so a rank can fill its slot
  /// while others still read those of the exchange before.
  std::span<Slot> next_slots();

  /// Returns once every rank has called it. If one never does, the launcher ends the others.
  void barrier();

 private:
  struct Gate;

  std::size_t ranks_;
  std::size_t size_;
  Gate* gate_ = nullptr;
  std::size_t turn_ = 0;
};

}  // namespace trainer::shm

#include "plugins/runtime/shm/shared_region.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>

#include "sdk/host/error.h"

namespace trainer::shm {
namespace {

/// Waking a sleeper takes as long as a small reduction, so a rank first spins.
constexpr std::chrono::milliseconds kSpinTime{2};

}  // namespace

/// std::barrier works within one process, and pthread's always sleeps.
struct alignas(SharedRegion::Slot) SharedRegion::Gate {
  std::atomic<std::size_t> arrived = 0;
  std::atomic<std::uint32_t> sleepers = 0;
  std::atomic<std::uint32_t> openings = 0;

  void futex(int operation, std::uint32_t value) {
    ::syscall(SYS_futex, &openings, operation, value, nullptr, nullptr, 0);
  }
};

SharedRegion::SharedRegion(int ranks)
    : ranks_(static_cast<std::size_t>(ranks)), size_(sizeof(Gate) + (2 * ranks_ * sizeof(Slot))) {
  void* memory = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    host::fail("cannot map memory for {} ranks to share: {}\nuse -d gloo", ranks,
               host::last_system_error());
  }
  gate_ = new (memory) Gate;
}

SharedRegion::~SharedRegion() { ::munmap(gate_, size_); }

std::span<SharedRegion::Slot> SharedRegion::next_slots() {
  return {reinterpret_cast<Slot*>(gate_ + 1) + (turn_++ % 2 * ranks_), ranks_};
}

void SharedRegion::barrier() {
  const std::uint32_t opening = gate_->openings;
  if (++gate_->arrived == ranks_) {
    gate_->arrived = 0;
    ++gate_->openings;
    if (gate_->sleepers > 0) {
      gate_->futex(FUTEX_WAKE, INT_MAX);
    }
    return;
  }
  const auto spin_until = std::chrono::steady_clock::now() + kSpinTime;
  while (gate_->openings == opening) {
    if (std::chrono::steady_clock::now() < spin_until) {
      // With more ranks than cores, the one that is awaited may need this core.
      ::sched_yield();
    } else {
      ++gate_->sleepers;
      gate_->futex(FUTEX_WAIT, opening);
      --gate_->sleepers;
    }
  }
}

}  // namespace trainer::shm

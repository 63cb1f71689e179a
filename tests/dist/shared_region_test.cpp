#include "plugins/runtime/shm/shared_region.h"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

constexpr int kRanks = 5;

/// Returns whether this rank always read what the others had written for the same exchange.
bool exchange_often(shm::SharedRegion& region, std::size_t rank) {
  bool in_step = true;
  for (std::uint64_t turn = 0; turn < 3000; ++turn) {
    const auto slots = region.next_slots();
    // Now and then, for long enough that the others fall asleep.
    if (turn % 100 == rank) {
      std::this_thread::sleep_for(std::chrono::milliseconds(4));
    }
    slots[rank].purpose = turn;
    region.barrier();
    in_step &= std::ranges::count(slots, turn, &shm::SharedRegion::Slot::purpose) == kRanks;
  }
  return in_step;
}

TEST(SharedRegion, KeepsProcessesInStepWhetherTheyWaitAwakeOrAsleep) {
  shm::SharedRegion region(kRanks);
  std::vector<pid_t> children;
  for (std::size_t rank = 1; rank < kRanks; ++rank) {
    if (children.emplace_back(::fork()) == 0) {
      ::_exit(exchange_often(region, rank) ? 0 : 1);
    }
  }
  EXPECT_TRUE(exchange_often(region, 0));
  for (const pid_t child : children) {
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace trainer::test

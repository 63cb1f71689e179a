#include "plugins/runtime/cpu_kernels/allocator.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20U;

c10::DataPtr touched(std::size_t bytes) {
  c10::DataPtr block = cpu_kernels::caching_allocator().allocate(bytes);
  std::memset(block.mutable_get(), 1, bytes);
  return block;
}

std::int64_t page_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

double resident_megabytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::getpagesize() / kMegabyte;
}

TEST(CachingAllocator, ALaterStepFaultsNoPageIn) {
  const auto step = [] {
    const std::int64_t before = page_faults();
    const std::array blocks = {touched(200 * kMegabyte), touched(40 * kMegabyte), touched(3000)};
    return page_faults() - before;
  };
  step();
  EXPECT_LT(step(), 20);
}

TEST(CachingAllocator, BlocksOfEverNewSizesShareTheirMemory) {
  const double before = resident_megabytes();
  for (std::size_t bytes = 20 * kMegabyte; bytes < 100 * kMegabyte; bytes += 777'777) {
    const std::array blocks = {touched(bytes), touched(bytes / 3), touched(bytes / 50)};
  }
  // 135 MB were in use at once, and 8,700 MB in all.
  EXPECT_LT(resident_megabytes() - before, 2 * 135);
}

TEST(CachingAllocator, AlignsAndSaysWhenMemoryRunsOut) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(touched(4).get()) % 64, 0);
  EXPECT_THAT(error_of([] { touched(std::size_t{1} << 60U); }), has("not enough memory"));
}

}  // namespace
}  // namespace trainer::test

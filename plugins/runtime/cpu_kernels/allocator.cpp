#include "plugins/runtime/cpu_kernels/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <mimalloc.h>
#include <sys/mman.h>

#include <memory>

namespace trainer::cpu_kernels {
namespace {

/// Longer than most steps on a CPU, which would otherwise fault all their pages in again.
constexpr long kMillisecondsKept = 30'000;

/// Most systems give huge pages only on request, and mimalloc 3.2 does not ask for its arenas.
void advise_huge_pages(void* data, std::size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, data, bytes) != nullptr) {
    ::madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  }
}

void release(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  ::mi_free(data);
}

class CachingAllocator : public c10::Allocator {
 public:
  CachingAllocator() {
    // As defaults, so that mimalloc's own environment variables win.
    ::mi_option_set_default(mi_option_purge_delay, kMillisecondsKept);
    ::mi_option_set_default(mi_option_arena_purge_mult, 1);
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = bytes == 0 ? nullptr : ::mi_malloc_aligned(bytes, c10::gAlignment);
    TORCH_CHECK_WITH(OutOfMemoryError, data != nullptr || bytes == 0,
                     "there is not enough memory for a tensor of ", bytes, " bytes");
    advise_huge_pages(data, bytes);
    c10::profiledCPUMemoryReporter().New(data, bytes);
    return {data, data, raw_deleter(), c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

}  // namespace

c10::Allocator& caching_allocator() {
  static CachingAllocator allocator;
  return allocator;
}

}  // namespace trainer::cpu_kernels

#include "core/cpu/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <mimalloc.h>

namespace trainer::core::cpu {
namespace {

/// Longer than most steps on a CPU, which would otherwise fault all their pages in again.
constexpr long kMillisecondsKept = 30'000;

class KeepingAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = bytes == 0 ? nullptr : ::mi_malloc_aligned(bytes, c10::gAlignment);
    TORCH_CHECK_WITH(OutOfMemoryError, data != nullptr || bytes == 0,
                     "there is not enough memory for a tensor of ", bytes, " bytes");
    return {data, data, raw_deleter(), c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &::mi_free; }
  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

}  // namespace

void keep_freed_memory() {
  // As defaults, so that mimalloc's own environment variables win.
  ::mi_option_set_default(mi_option_purge_delay, kMillisecondsKept);
  ::mi_option_set_default(mi_option_arena_purge_mult, 1);
  static KeepingAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

}  // namespace trainer::core::cpu

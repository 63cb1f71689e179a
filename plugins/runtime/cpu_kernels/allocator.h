#pragma once

#include <c10/core/Allocator.h>

namespace trainer::cpu_kernels {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;

/// Allocates from mimalloc's arenas, on huge pages where the system has them. A freed block stays
/// for the next step, and goes back to the system if it is not needed again.
c10::Allocator& caching_allocator();

}  // namespace trainer::cpu_kernels

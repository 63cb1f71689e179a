#pragma once

#include "core/dist/backends/entry.h"
#include "core/dist/shared_region.h"

namespace trainer::core {

/// The "shm" backend, for CPU ranks that one launcher has started. `region` must outlive it.
c10::intrusive_ptr<c10d::Backend> connect_shared_memory(const BackendRequest& request,
                                                        SharedRegion& region);

}  // namespace trainer::core

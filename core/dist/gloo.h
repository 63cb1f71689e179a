#pragma once

#include <c10/util/intrusive_ptr.h>

#include "core/dist/rendezvous.h"

namespace c10d {
class ProcessGroup;
}

namespace trainer::core {

/// Returns once all ranks have connected. Rank 0 serves the rendezvous.
c10::intrusive_ptr<c10d::ProcessGroup> connect_gloo(int rank, int world_size,
                                                    Rendezvous rendezvous);

}  // namespace trainer::core

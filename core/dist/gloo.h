#pragma once

#include "core/dist/backends/entry.h"

namespace trainer::core {

/// Returns once all ranks have connected. The others reach this one at `own_host`.
c10::intrusive_ptr<c10d::Backend> connect_gloo(const BackendRequest& request,
                                               const std::string& own_host);

}  // namespace trainer::core

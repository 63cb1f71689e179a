#pragma once

#include "sdk/host/backend.h"

namespace trainer::core {

/// Returns once all ranks have connected. The others reach this one at `own_host`.
c10::intrusive_ptr<c10d::Backend> connect_gloo(const host::BackendOptions& options,
                                               const std::string& own_host);

}  // namespace trainer::core

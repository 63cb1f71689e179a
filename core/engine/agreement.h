#pragma once

#include "core/dist/group.h"
#include "core/engine/task.h"
#include "core/report/log.h"

namespace trainer::core {

/// For ranks that were started apart: throws unless all have the same command, config and plugin
/// versions. Paths may differ, with a warning. Rank 0 decides whether to resume. A collective.
void agree(Task& task, const Config& config, const Catalog& catalog, const Group& group, Log& log);

}  // namespace trainer::core

#pragma once

// Collectives that throw unless all ranks were started alike.

#include "core/dist/group.h"
#include "core/engine/task.h"
#include "core/plugin/builds.h"
#include "core/report/log.h"

namespace trainer::core {

/// For ranks that were started apart. Paths may differ, with a warning. Rank 0 decides whether to
/// resume.
void agree_on_task(Task& task, const Config& config, const Group& group, Log& log);

/// For all ranks, since a library can be replaced between two ranks' loading it. Another build of
/// the same version is a warning.
void agree_on_plugins(const PluginBuilds& own, const Group& group, Log& log);

}  // namespace trainer::core

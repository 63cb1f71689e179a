#pragma once

// Collectives that throw unless all ranks were started alike.

#include "core/dist/group.h"
#include "core/log/log.h"
#include "core/plugin/loaded_versions.h"
#include "tools/trainer/task.h"

namespace trainer::cli {

/// Compares the configs of ranks that separate commands have started. Paths may differ, with a
/// warning. `differences` are those that this rank has found already.
void check_same_config(const Config& config, const Group& group, Log& log,
                       std::vector<std::string> differences = {});

/// The same, with what the ranks are to do. Rank 0 decides whether to resume.
void check_same_task(Task& task, const Config& config, const Group& group, Log& log);

/// Compares the plugins of all ranks, since a library can be replaced while they start. Another
/// build of the same version is only a warning.
void check_same_plugins(const PluginBuilds& own, const Group& group, Log& log);

}  // namespace trainer::cli

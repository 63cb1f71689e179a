#pragma once

#include "core/config/resolve.h"
#include "core/dist/group.h"
#include "core/log/log.h"
#include "core/log/run_folder.h"
#include "tools/common/names.h"

namespace trainer::cli {

struct HubFetch {
  const Group& group;
  Log& log;
  RankMonitor& monitor;
  /// The run that goes on, whose commits stay, whatever the main branch is by now.
  RunFolder resume_from = {};
  /// Shows a progress bar. An empty text removes it.
  std::function<void(const std::string&)> set_status = [](const std::string& /*text*/) {};
};

/// The commit that the hub name at `key` stands for now. Downloads its files if they are not
/// cached.
std::string hub_commit(const Value& value, const std::string& key);

/// Gets the files of each hub name in the config, and writes its commit into the name. Rank 0 goes
/// first, so that all ranks have the same commit. A collective.
void fetch_hub_files(Config& config, const HubFetch& fetch);

}  // namespace trainer::cli

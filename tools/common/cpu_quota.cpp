#include "tools/common/cpu_quota.h"

#include <algorithm>
#include <fstream>

#include "core/base/text.h"
#include "tools/common/names.h"

namespace trainer::cli {
namespace {

/// Without a quota, version 2 has "max", which does not parse, and version 1 has -1.
std::optional<double> quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const std::filesystem::path& root) {
  std::optional<double> lowest;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ','), "cpu") == 0) {
      continue;
    }
    // The quotas of the parents hold too. In a container, the top folder may be the only one.
    std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (const auto& part : std::filesystem::path(path)) {
      group /= part.relative_path();
      if (const auto quota = quota_of(group)) {
        lowest = std::min(*quota, lowest.value_or(*quota));
      }
    }
  }
  return lowest;
}

}  // namespace trainer::cli

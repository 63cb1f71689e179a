#pragma once

#include <filesystem>
#include <optional>

namespace trainer::cli {

/// How many cores' worth of time the control groups of this process allow it, as in a container
/// that was started with `--cpus`. Both versions of cgroups count. `root` is where /proc and /sys
/// are.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace trainer::cli

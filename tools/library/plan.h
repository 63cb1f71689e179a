#pragma once

#include <trainer/session.h>

#include "core/config/value.h"

namespace trainer::detail {

/// What SessionOptions has collected.
struct SessionPlan {
  enum class Source : std::uint8_t { kFile, kText, kRun };

  /// The merged config, with what the library adds to it.
  core::Value load_config() const;

  Source source = Source::kFile;
  /// A path, or the config itself.
  std::string config;
  std::vector<std::string> overrides;
  std::vector<std::pair<std::string, std::function<void(Registry&)>>> modules;
  std::filesystem::path run_folder;
  bool resumes = false;
  /// The URL, if this process is one rank of a job.
  std::optional<std::string> job;
  bool tunes_process = false;
  std::function<void(bool, std::string_view)> on_message;
};

/// The dataset of a config that has none.
inline constexpr const char* kOwnBatches = "std.OwnBatches";

}  // namespace trainer::detail

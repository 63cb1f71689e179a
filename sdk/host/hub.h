#pragma once

#include <trainer/args.h>

#include <filesystem>
#include <functional>
#include <string>

#include "sdk/host/runtime_plugin.h"

namespace trainer::host {

/// A model on a hub.
struct HubName {
  /// "owner/model"
  std::string repository;
  /// A branch, a tag or a commit. It is empty for the main branch.
  std::string revision = {};
};

struct HubListener {
  /// Called often while a file is downloaded.
  std::function<void(const std::string& file, std::int64_t bytes, std::int64_t total)> on_progress;
  std::function<void(const std::string&)> on_warning;
};

class HubPlugin {
 public:
  using Interface = HubPlugin;
  static constexpr std::string_view kFolder = "hubs";
  virtual ~HubPlugin() = default;

  /// The folder of the cache that has these files, downloaded now if they are not there. The
  /// folder's name is their commit. Processes that share a cache download each file once.
  virtual std::filesystem::path fetch(const HubName& name, HubFiles files,
                                      const HubListener& listener) const = 0;
};

}  // namespace trainer::host

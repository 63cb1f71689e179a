#pragma once

#include <trainer/batch.h>

#include "core/checkpoint/data_info.h"
#include "core/checkpoint/train_state.h"
#include "core/config/resolve.h"
#include "core/data/batch_sampler.h"
#include "core/dist/group.h"
#include "core/log/log.h"
#include "core/plugin/loaded_versions.h"
#include "core/train/device_setup.h"

namespace trainer::core {

/// Reads the files of weights that -P takes. The core itself reads only its own checkpoints.
struct WeightFiles {
  std::function<NamedTensors(const fs::path&)> tensors = {};
  std::function<DataInfo(const fs::path&)> data_info = {};
};

/// The surroundings of one rank, which are set up before a Session and do not change during it.
struct RankContext {
  const Config& config;
  /// Looks up the components that the config names.
  FindComponent find_component;
  PluginBuilds plugins;
  const Group& group;
  Log& log;
  RankMonitor& monitor;
  Runtime runtime;
  WeightFiles weight_files = {};

  const Settings& settings() const { return config.settings; }
  std::uint64_t seed() const { return static_cast<std::uint64_t>(settings().meta.seed); }
  Label label(std::string text) const { return {.text = std::move(text), .monitor = &monitor}; }

  /// Seeds LibTorch's generators from the step, which leaves no generator's state to save.
  void reseed(Stream stream, std::int64_t step) const {
    runtime.seed(random_for(seed(), stream, step, group.rank()).bits());
  }
};

}  // namespace trainer::core

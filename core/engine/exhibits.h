#pragma once

#include <trainer/metric.h>

#include <optional>

#include "core/dist/group.h"
#include "core/report/history.h"

namespace trainer::core {

/// What one rank's share of a validation has to show beside its means: single samples' scores,
/// images and audio. Whichever rank a sample went to, they reach the run folder.
class Exhibits {
 public:
  void add_sample(std::string_view name, const Scores& scores);
  void add(std::string_view name, const Png& image);
  void add(std::string_view name, const Wav& audio);

  /// Writes those of all ranks, if there is a history. A collective.
  void publish(const Group& group, std::optional<History>& history, std::int64_t step) const;

 private:
  Json samples_ = Json::array();
  Json images_ = Json::object();
  Json sounds_ = Json::object();
};

}  // namespace trainer::core

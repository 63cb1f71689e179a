#pragma once

#include <string>
#include <vector>

#include "tools/trainer/options.h"

namespace trainer::cli {

/// One run of a sweep.
struct Trial {
  /// The name of its folder, which follows from its values alone: "hidden=64,lr=0.01".
  std::string name;
  /// A KEY=VALUE for each swept key, as --set takes it.
  std::vector<std::string> overrides;
};

/// Every combination, with the last key changing fastest; or with --trials a random sample, of
/// which a smaller one is the start. Throws an Error for a mistake in the flags.
std::vector<Trial> plan_trials(const SweepFlags& flags);

}  // namespace trainer::cli

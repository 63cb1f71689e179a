#pragma once

#include <optional>
#include <string>
#include <vector>

namespace trainer::cli {

/// The training loss of each step of a run whose learning rate grows.
struct LrCurve {
  std::vector<double> rates;
  std::vector<double> losses;

  /// A centred mean, which unlike a moving average does not lag towards higher rates.
  std::vector<double> smoothed() const;
  /// Whether the latest loss is so far above the first ones that higher rates are of no interest.
  bool has_diverged() const;
  /// The rate at which the loss is halfway down to its lowest, which is about where it falls
  /// fastest. There is none if it falls by no more than its noise.
  std::optional<double> suggestion() const;
  /// A chart for the terminal.
  std::string as_text() const;
};

}  // namespace trainer::cli

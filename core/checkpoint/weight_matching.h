#pragma once

#include <trainer/batch.h>

#include <string>
#include <vector>

#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

/// How the tensors of a file fit those of a model.
struct WeightMatch {
  /// Which dict of the file was chosen; empty for the outermost.
  std::string path;
  /// Each of the model's tensors that fits, with its new value.
  std::vector<std::pair<at::Tensor, at::Tensor>> pairs;
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  std::vector<std::string> misshapen;

  bool exact() const { return missing.empty() && extra.empty() && misshapen.empty(); }
  /// A line for each of the three lists that has entries, each line after a line break.
  std::string problems() const;
  /// Copies the pairs, converting types and devices.
  void apply() const;
};

/// Chooses the dict that fits `model` best, seeing through the prefixes that Python's wrappers add.
WeightMatch match_weights(const NamedTensors& model, const std::vector<StateDict>& dicts);

/// Chooses without a model: the dict that has a usual name for weights, or else the outermost.
const StateDict& likeliest_weights(const std::vector<StateDict>& dicts);

}  // namespace trainer::core

#pragma once

#include <trainer/batch.h>

#include <functional>
#include <string>
#include <vector>

#include "core/checkpoint/tensor_copies.h"
#include "tools/common/names.h"

namespace trainer::cli {

/// How the tensors of a file fit those of a model.
struct WeightMatch {
  struct Pair {
    std::string name;
    at::Tensor target;
    at::Tensor value;
  };

  /// Which dict of the file was chosen; empty for the outermost.
  std::string path;
  /// The file's other dicts that fit about as well, such as an average of the weights.
  std::vector<std::string> rivals;
  /// Each of the model's tensors that fits, with its new value.
  std::vector<Pair> pairs;
  /// The tensors that would fit, and that MatchOptions::leaves_out names.
  std::vector<std::string> left_out;
  std::vector<std::string> missing;
  std::vector<std::string> extra;
  /// The tensors that both sides have, and that cannot be loaded; each with the reason.
  std::vector<std::string> misfits;
  /// Those of the misfits that have the model's shape, turned around.
  std::vector<std::string> transposed;

  bool exact() const { return missing.empty() && extra.empty() && misfits.empty(); }
  /// A line for each of the three lists that has entries, each line after a line break.
  std::string problems() const;
  /// Copies the pairs, converting types and devices.
  void apply() const;
};

struct MatchOptions {
  /// It comes off the file's names, inside or outside of any wrappers.
  std::string prefix = {};
  /// Whether a tensor of this name is to be neither loaded nor missed.
  std::function<bool(const std::string&)> leaves_out = [](const std::string&) { return false; };
};

/// Chooses the dict that fits `model` best, seeing through the prefixes that Python's wrappers add.
WeightMatch match_weights(const NamedTensors& model, const std::vector<StateDict>& dicts,
                          const MatchOptions& options = {});

/// Chooses without a model: the dict that has a usual name for weights, or else the outermost.
const StateDict& likeliest_weights(const std::vector<StateDict>& dicts);

}  // namespace trainer::cli

#pragma once

#include <torch/csrc/jit/api/module.h>

#include <string>
#include <vector>

#include "tools/trainer/export/examples.h"

namespace trainer::cli {

/// A model as TorchScript. Its forward() returns one tensor, or a tuple of several.
struct TracedModel {
  torch::jit::Module module;
  /// Those of the batch's tensors that the outputs depend on.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// Records what the model does, for any sizes of the free dimensions. Throws with the reason if a
/// record of operations cannot stand for the model.
TracedModel trace_model(NamedModel& model, const Examples& examples);

}  // namespace trainer::cli

#pragma once

#include "graph.h"
#include "schema.h"

namespace pytorch {

struct Devices {
  /// The kind of device that the model was on when it was exported, such as "cuda".
  std::string exported_on;
  at::Device runs_on;
};

/// Resolves every operator of a serialized graph, and refuses those that cannot or must not run.
/// The subgraphs of `no_grad` and `autocast` become plain nodes.
Graph read_graph(const Json& json, const Devices& devices);

}  // namespace pytorch

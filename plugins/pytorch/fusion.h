#pragma once

// Changes to an exported graph that save time or memory, and leave its results as they are.

#include "graph.h"

namespace pytorch {

/// Finds RMSNorm, SwiGLU, RoPE, and BatchNorm with pooling and ReLU, and puts a call of the fused
/// operator before each. The original nodes stay, and run whenever that gives no result.
void fuse(Graph& graph);

/// If the graph's first output comes straight from a linear layer, this is the graph without that
/// layer. Its outputs have the layer's input, weight and perhaps bias in place of that one.
std::optional<Graph> without_output_layer(Graph graph);

}  // namespace pytorch

#pragma once

// What is found out about an exported graph, and changed in it, before it runs.

#include <set>

#include "program.h"

namespace pytorch {

/// Makes the graph independent of the strides that its tensors had during the export, and lets
/// SyncBatchNorm reach the BatchNorm of a decomposed graph.
void generalize(Graph& graph);

/// The weights that the graph may change in place.
std::set<Slot> written_weights(const Program& program);

/// A buffer from which the graph computes something that it never uses, if there is one. That is
/// what is left of `self.mean = ...` in a submodule, since torch.export drops the assignment.
std::optional<std::string> find_lost_assignment(const Program& program);

/// Its 2-D convolutions, or none if their layout must stay.
std::vector<Convolution> convolutions_of(const Program& program);

/// How many of the graph's dropouts and norms are in each mode.
struct ModeCount {
  int training = 0;
  int evaluation = 0;
};
ModeCount count_modes(const Graph& graph);

/// Turns a program into what model.eval() would have given, as far as the graph shows that. Returns
/// the doubtful places, such as "the module noise (Noise) draws random numbers".
std::vector<std::string> switch_to_evaluation(Program& program);

}  // namespace pytorch

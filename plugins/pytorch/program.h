#pragma once

#include <functional>
#include <map>
#include <optional>

#include "graph.h"
#include "imported.h"
#include "shapes.h"

namespace pytorch {

/// The bytes of a .pt2 file's record, or an undefined tensor if there is none of that name.
using Records = std::function<at::Tensor(const std::string& name)>;

/// One exported program: a graph, with what goes into it and comes out.
struct Program {
  /// `same` is the same model in training mode, whose parameters and buffers this one then shares.
  Program(const Records& records, at::Device device, const Warn& warn, const Program* same);

  /// Its outputs are the program's results, and then the values of `assigned`.
  Graph graph;
  /// By the slot that each goes into.
  std::map<Slot, Weight> weights;
  std::vector<Slot> inputs;
  std::vector<std::string> input_names;
  ShapeRules shapes;
  /// The weights that get a new value when the graph has run, as after `self.mean = mean`.
  std::vector<Slot> assigned;

 private:
  void read_outputs(const Json& specs);
};

}  // namespace pytorch

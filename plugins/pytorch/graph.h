#pragma once

// An exported graph with its operators resolved, and how it runs.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace pytorch {

using Stack = std::vector<c10::IValue>;
/// The number of a value in its graph.
using Slot = std::size_t;

/// An argument: one of the graph's values, or else a list, or else a constant.
struct Operand {
  std::optional<Slot> slot = {};
  std::optional<std::vector<Operand>> items = {};
  c10::IValue constant = {};
  /// What the operator takes, if a number or the list has to become that.
  c10::TypePtr type = {};

  /// `values` are those of the graph, by slot.
  c10::IValue evaluate(const Stack& values) const;
  void for_each_slot(const std::function<void(Slot)>& use) const;
};

/// Where a node came from in Python.
struct Origin {
  /// "layer1.0.conv1", which is empty for the model itself; and "Conv2d".
  std::string module;
  std::string module_class;
  /// 'File "net.py", line 18, in forward'
  std::string source;
  /// "batch_norm", even if the node is only a part of that call.
  std::string function;

  /// 'the module layer1.0.conv1 (Conv2d)'
  std::string to_string() const;
};

struct Node;

class Graph {
 public:
  /// Fills each node's `last_uses`. Call it after the last change to the graph.
  void plan_memory();

  /// Takes a value for each input. An undefined tensor stands for one that is not to be had: what
  /// depends on it is left out, and such an output is an undefined tensor too.
  Stack run(Stack arguments) const;

  /// The inputs are the first slots.
  std::size_t inputs = 0;
  std::size_t slots = 0;
  std::vector<Node> nodes;
  std::vector<Operand> outputs;
};

struct Node {
  /// "aten.conv2d.default"
  std::string target;
  Origin origin = {};
  std::vector<Operand> inputs = {};
  /// With lists flattened. A result that the file does not name has no slot.
  std::vector<std::optional<Slot>> outputs = {};
  /// Absent for arithmetic on sizes, and for control flow.
  std::optional<c10::OperatorHandle> op = {};
  /// If set, it runs in place of `op`, and likewise replaces the inputs with the results.
  std::function<void(const Node& node, Stack& stack)> run = {};
  std::vector<Graph> subgraphs = {};
  /// Set inside `with torch.no_grad():` and the like.
  std::optional<bool> grad_mode = {};
  struct Autocast {
    at::DeviceType device;
    bool enabled;
    std::optional<at::ScalarType> type;
  };
  std::optional<Autocast> autocast = {};
  /// If it gives a defined tensor, this many nodes after it are left out, having the same result.
  std::size_t replaces = 0;
  /// The values that nothing after this node uses.
  std::vector<Slot> last_uses = {};

  /// The input for the operator's argument of this name, or null.
  Operand* input(std::string_view name);
  const Operand* input(std::string_view name) const;
};

}  // namespace pytorch

#include "graph_reader.h"

#include <ATen/ATen.h>
#include <torch/version.h>

#include <cstring>
#include <map>

#include "arithmetic.h"
#include "refuse.h"

namespace pytorch {
namespace {

constexpr int kMaxDepth = 32;

std::string_view after_last(std::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

Origin origin_of(const Json& metadata) {
  const auto text = [&](const char* key) -> std::string_view {
    return metadata.contains(key) ? std::string_view(text_of(metadata[key])) : "";
  };
  // Modules, from the outermost, as "KEY,PATH,CLASS;...".
  const std::string_view module = after_last(text("nn_module_stack"), ';');
  const std::string_view path = after_last(module.substr(0, module.rfind(',')), ',');
  // The innermost line that is not PyTorch's own.
  std::string_view source;
  for (std::string_view rest = text("stack_trace");
       rest.find("File \"") != std::string_view::npos;) {
    rest.remove_prefix(rest.find("File \""));
    const std::string_view line = rest.substr(0, rest.find('\n'));
    source = line.find("/torch/") == std::string_view::npos ? line : source;
    rest.remove_prefix(line.size());
  }
  return {.module = std::string(path),
          .module_class = std::string(after_last(after_last(module, ','), '.')),
          .source = std::string(source),
          .function = std::string(after_last(text("torch_fn"), '.'))};
}

[[noreturn]] void refuse_operator(const Node& node, const std::string& problem) {
  refuse(node.origin.to_string(), " calls ", node.target, ", ", problem,
         node.origin.source.empty() ? "" : "\nthe call is at ", node.origin.source);
}

/// "aten.add.Tensor" is aten::add, with the overload Tensor.
c10::OperatorHandle find_operator(const Node& node) {
  const std::string& target = node.target;
  const std::size_t first = target.find('.');
  const std::size_t last = target.rfind('.');
  const std::string space = target.substr(0, first);
  const std::string overload = target.substr(last + 1);
  const auto found = c10::Dispatcher::singleton().findSchema(
      {space + "::" + target.substr(first + 1, last - first - 1),
       overload == "default" ? "" : overload});
  if (!found && space == "aten") {
    refuse_operator(
        node, "which this LibTorch does not have\nexport the model with torch " TORCH_VERSION);
  }
  if (!found) {
    refuse_operator(
        node,
        "which is not an operator of LibTorch\nwrite that part with torch's own functions, or "
        "replace it while exporting: torch.export.export(...).run_decompositions({torch.ops." +
            target + ": function})");
  }
  // Outside aten, nothing tells which text is a path.
  if (std::ranges::any_of(found->schema().arguments(), [&](const c10::Argument& argument) {
        return argument.name() == "filename" ||
               (space != "aten" && argument.type()->str().find("str") != std::string::npos);
      })) {
    refuse_operator(node,
                    "which may open a file\nload the data in Python, register it as a buffer, and "
                    "export the model again");
  }
  return *found;
}

/// Makes `operand` give what an argument of this type takes.
void fit_to(Operand& operand, c10::TypePtr type) {
  if (const auto optional = type->cast<c10::OptionalType>()) {
    type = optional->getElementType();
  }
  if (const auto list = type->cast<c10::ListType>()) {
    // One number stands for a list, as in stride=2.
    if (!operand.items && (operand.slot || operand.constant.isScalar())) {
      operand = {.items = std::vector{operand}};
    }
    if (operand.items) {
      operand.type = list->getElementType();
      for (Operand& item : *operand.items) {
        fit_to(item, operand.type);
      }
    }
  } else if (!operand.items && (type->kind() == c10::TypeKind::TensorType ||
                                type->kind() == c10::TypeKind::FloatType)) {
    operand.type = type;
  }
  bool is_constant = true;
  operand.for_each_slot([&](Slot /*slot*/) { is_constant = false; });
  if (is_constant) {
    operand = {.constant = operand.evaluate({})};
  }
}

bool is_true(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().is_nonzero() : value.toScalar().toBool();
}

/// Takes the predicate, and then the operands.
void run_cond(const Node& node, Stack& stack) {
  const Graph& branch = node.subgraphs.at(is_true(stack.at(0)) ? 0 : 1);
  stack.erase(stack.begin());
  // As in Python, what only the other branch uses gets a gradient of zero, and so its momentum.
  at::Tensor zero;
  for (const c10::IValue& operand : stack) {
    if (operand.isTensor() && operand.toTensor().requires_grad() && at::GradMode::is_enabled()) {
      const at::Tensor nothing = operand.toTensor().unsqueeze(0).slice(0, 0, 0).sum();
      zero = zero.defined() ? zero + nothing : nothing;
    }
  }
  stack = branch.run(std::move(stack));
  for (c10::IValue& result : stack) {
    if (zero.defined() && result.isTensor() && result.toTensor().is_floating_point()) {
      result = result.toTensor() + zero.to(result.toTensor().scalar_type());
    }
  }
}

/// Takes the values that the loop carries, and then those that it only reads.
void run_while_loop(const Node& node, Stack& stack) {
  const Graph& body = node.subgraphs.at(1);
  TORCH_CHECK(body.outputs.size() <= stack.size(), "the loop gives more values than it takes");
  while (is_true(node.subgraphs.at(0).run(stack).at(0))) {
    std::ranges::move(body.run(stack), stack.begin());
  }
  stack.resize(body.outputs.size());
}

/// Reads one serialized graph. Its nodes go to `graph`, which may be that of an outer scope.
class Scope {
 public:
  Scope(Graph& graph, const Devices& devices) : graph_(&graph), devices_(&devices) {}

  /// Returns the outputs.
  std::vector<Operand> read(const Json& json, const std::vector<Operand>& arguments) {
    const auto& inputs = list_of(json.at("inputs"));
    if (depth_ > kMaxDepth || inputs.size() != arguments.size()) {
      refuse("it is damaged: a subgraph is nested too deeply, or has other inputs than it gets");
    }
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      bind(inputs[index], [&] { return arguments[index]; });
    }
    for (const Json& node : list_of(json.at("nodes"))) {
      read_node(node);
    }
    std::vector<Operand> outputs;
    for (const Json& output : list_of(json.at("outputs"))) {
      append_flat(outputs, output);
    }
    return outputs;
  }

  /// For a graph with slots of its own.
  void read_whole(const Json& json) {
    std::vector<Operand> arguments;
    graph_->inputs = list_of(json.at("inputs")).size();
    while (graph_->slots < graph_->inputs) {
      arguments.push_back({.slot = graph_->slots++});
    }
    graph_->outputs = read(json, arguments);
  }

 private:
  /// The kind of a list's items, or nothing for a kind that is no list.
  static std::string item_kind(const std::string& kind) {
    if (kind == "as_nested_tensors") {
      return "as_tensors";
    }
    if (kind.ends_with("_lists")) {
      return kind.substr(0, kind.size() - std::strlen("_lists")) + "s";
    }
    return kind.ends_with('s') && !kind.ends_with("ss") ? kind.substr(0, kind.size() - 1) : "";
  }

  /// Turns a serialized argument into an Operand, with `named` for each name in it.
  template <class Named>
  Operand walk(const std::string& kind, const Json& value, const Named& named) const {
    if (const std::string each = item_kind(kind); !each.empty()) {
      std::vector<Operand> items;
      for (const Json& item : list_of(value)) {
        items.push_back(walk(each, item, named));
      }
      return {.items = std::move(items)};
    }
    if (kind == "as_tensor" || kind == "as_name") {
      return named(text_of(kind == "as_name" ? value : value.at("name")));
    }
    if (kind == "as_optional_tensor" || kind == "as_sym_int" || kind == "as_sym_float" ||
        kind == "as_sym_bool") {
      const Union inner(value);
      if (!inner.value.is_primitive() && inner.kind != "as_tensor") {
        refuse("it is damaged: an argument of the kind ", kind, " holds one of the kind ",
               inner.kind);
      }
      return walk(inner.kind, inner.value, named);
    }
    return {.constant = constant_of(kind, value, devices_->runs_on)};
  }

  Operand operand(const Json& argument) const {
    const Union given(argument);
    return walk(given.kind, given.value, [&](const std::string& name) {
      const auto found = names_.find(name);
      if (found == names_.end()) {
        refuse("it is damaged: the value ", name, " is used before it is computed");
      }
      return found->second;
    });
  }

  void append_flat(std::vector<Operand>& all, const Json& argument) const {
    const Operand given = operand(argument);
    std::ranges::move(given.items.value_or(std::vector{given}), std::back_inserter(all));
  }

  /// Gives each name in `argument` the operand that `next` returns.
  template <class Next>
  Operand bind(const Json& argument, const Next& next) {
    const Union given(argument);
    return walk(given.kind, given.value,
                [&](const std::string& name) { return names_[name] = next(); });
  }

  void read_node(const Json& json) {
    constexpr std::string_view kOperators = "torch.ops.";
    const std::string& target = text_of(json.at("target"));
    Node node{.target = target.substr(target.starts_with(kOperators) ? kOperators.size() : 0),
              .origin = origin_of(json.at("metadata")),
              .grad_mode = grad_mode_,
              .autocast = autocast_};
    const auto& inputs = list_of(json.at("inputs"));
    // Under mixed precision, or on another device, what this asserts no longer holds.
    if (node.target == "aten._assert_tensor_metadata.default") {
      return;
    }
    if (node.target == "higher_order.wrap_with_set_grad_enabled" ||
        node.target == "higher_order.wrap_with_autocast") {
      inline_subgraph(node.target.ends_with("autocast"), inputs, list_of(json.at("outputs")));
      return;
    }
    if (node.target == "higher_order.cond" || node.target == "higher_order.while_loop") {
      read_control_flow(node, inputs);
    } else if (target.starts_with(kOperators)) {
      read_operator(node, inputs);
    } else {
      read_arithmetic(node, inputs);
    }
    for (const Json& output : list_of(json.at("outputs"))) {
      const Operand bound = bind(output, [&] { return Operand{.slot = graph_->slots++}; });
      for (const Operand& item : bound.items.value_or(std::vector{bound})) {
        node.outputs.push_back(item.slot);
      }
    }
    graph_->nodes.push_back(std::move(node));
  }

  void read_operator(Node& node, const Json::array_t& inputs) const {
    node.op = find_operator(node);
    std::map<std::string, const Json*> given;
    for (const Json& input : inputs) {
      given[text_of(input.at("name"))] = &input.at("arg");
    }
    for (const c10::Argument& argument : node.op->schema().arguments()) {
      const auto& fallback = argument.default_value();
      if (const auto entry = given.extract(argument.name())) {
        node.inputs.push_back(operand(*entry.mapped()));
      } else if (fallback) {
        node.inputs.push_back({.constant = *fallback});
      } else {
        refuse_operator(node, "without its argument " + argument.name());
      }
      fit_to(node.inputs.back(), argument.type());
    }
    if (!given.empty()) {
      refuse_operator(node, "with the argument " + given.begin()->first +
                                ", which it does not have in this LibTorch\nexport the model with "
                                "torch " TORCH_VERSION);
    }
  }

  /// "_operator.floordiv", "math.ceil" and "torch.sym_max" are found by their last word.
  void read_arithmetic(Node& node, const Json::array_t& inputs) const {
    std::string_view name = after_last(node.target, '.');
    if (const std::size_t prefix = name.find("sym_"); prefix != std::string_view::npos) {
      name.remove_prefix(prefix + std::strlen("sym_"));
    }
    const Arithmetic* function = find_arithmetic(name);
    if (function == nullptr || function->arity != inputs.size()) {
      refuse_operator(node, "which is a Python function, and not an operator of LibTorch");
    }
    for (const Json& input : inputs) {
      node.inputs.push_back(operand(input.at("arg")));
    }
    node.run = [function](const Node& /*node*/, Stack& stack) { stack = {function->apply(stack)}; };
  }

  void read_control_flow(Node& node, const Json::array_t& inputs) const {
    for (const Json& input : inputs) {
      if (const Union given(input.at("arg")); given.kind == "as_graph") {
        Scope inner(node.subgraphs.emplace_back(), *devices_);
        inner.depth_ = depth_ + 1;
        inner.read_whole(given.value.at("graph"));
      } else {
        append_flat(node.inputs, input.at("arg"));
      }
    }
    node.run = node.target.ends_with("cond") ? run_cond : run_while_loop;
  }

  /// The inputs are the mode's settings, the subgraph, and its arguments.
  void inline_subgraph(bool is_autocast, const Json::array_t& inputs,
                       const Json::array_t& outputs) {
    const auto argument = [&](std::size_t index) -> const Json& {
      return inputs.at(index).at("arg");
    };
    const auto setting = [&](std::size_t index) { return operand(argument(index)).constant; };
    Scope inner(*graph_, *devices_);
    inner.depth_ = depth_ + 1;
    inner.grad_mode_ = is_autocast ? grad_mode_ : setting(0).toBool();
    inner.autocast_ = autocast_;
    // Code such as autocast(x.device.type) has left the name of the device that it was exported on.
    if (const at::DeviceType own = devices_->runs_on.type();
        is_autocast &&
        (setting(0).toStringRef() == devices_->exported_on ||
         setting(0).toStringRef() == c10::DeviceTypeName(own, /*lower_case=*/true))) {
      inner.autocast_ = {.device = own,
                         .enabled = setting(2).toBool(),
                         .type = setting(1).toOptional<at::ScalarType>()};
    }
    const std::size_t subgraph = is_autocast ? 4 : 1;
    std::vector<Operand> arguments;
    for (std::size_t index = subgraph + 1; index < inputs.size(); ++index) {
      append_flat(arguments, argument(index));
    }
    const std::vector<Operand> results =
        inner.read(argument(subgraph).at("as_graph").at("graph"), arguments);
    std::size_t count = 0;
    for (const Json& output : outputs) {
      bind(output, [&] { return results.at(count++); });
      count += Union(output).kind == "as_none" ? 1 : 0;
    }
  }

  Graph* graph_;
  const Devices* devices_;
  int depth_ = 0;
  std::optional<bool> grad_mode_;
  std::optional<Node::Autocast> autocast_;
  std::map<std::string, Operand> names_;
};

}  // namespace

Graph read_graph(const Json& json, const Devices& devices) {
  Graph graph;
  Scope(graph, devices).read_whole(json);
  return graph;
}

}  // namespace pytorch

#include "graph.h"

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>

#include <ranges>

namespace pytorch {
namespace {

class AutocastGuard {
 public:
  explicit AutocastGuard(const Node::Autocast& mode)
      : device_(mode.device),
        was_enabled_(at::autocast::is_autocast_enabled(device_)),
        type_(at::autocast::get_autocast_dtype(device_)) {
    at::autocast::set_autocast_enabled(device_, mode.enabled);
    at::autocast::set_autocast_dtype(device_, mode.type.value_or(type_));
    // Nothing would clear the cache after the next update.
    at::autocast::set_autocast_cache_enabled(false);
  }
  AutocastGuard(const AutocastGuard&) = delete;
  AutocastGuard& operator=(const AutocastGuard&) = delete;
  ~AutocastGuard() {
    at::autocast::set_autocast_enabled(device_, was_enabled_);
    at::autocast::set_autocast_dtype(device_, type_);
    at::autocast::set_autocast_cache_enabled(was_caching_);
  }

 private:
  at::DeviceType device_;
  bool was_enabled_;
  at::ScalarType type_;
  bool was_caching_ = at::autocast::is_autocast_cache_enabled();
};

void call(const Node& node, Stack& stack) {
  std::optional<at::AutoGradMode> grad_mode;
  // The file cannot turn on what validation has turned off.
  if (node.grad_mode == false) {
    grad_mode.emplace(false);
  }
  std::optional<AutocastGuard> autocast;
  if (node.autocast) {
    autocast.emplace(*node.autocast);
  }
  if (node.run) {
    node.run(node, stack);
  } else {
    node.op.value().callBoxed(stack);
  }
}

void store_results(const Node& node, Stack& results, Stack& values) {
  std::size_t count = 0;
  const auto store = [&](c10::IValue result) {
    if (const auto slot = count < node.outputs.size() ? node.outputs[count] : std::nullopt) {
      values[*slot] = std::move(result);
    }
    ++count;
  };
  for (c10::IValue& result : results) {
    if (result.isList()) {
      std::ranges::for_each(result.toListRef(), store);
    } else {
      store(std::move(result));
    }
  }
  TORCH_CHECK(count == node.outputs.size() || node.outputs.empty(), "it gave ", count,
              " results, and the file has fixed their number at ", node.outputs.size());
}

/// Returns how many of the following nodes it has replaced.
std::size_t run_node(const Node& node, Stack& stack, Stack& values) {
  for (const Operand& input : node.inputs) {
    stack.push_back(input.evaluate(values));
  }
  call(node, stack);
  const bool has_replaced = node.replaces > 0 && stack.front().toTensor().defined();
  store_results(node, stack, values);
  stack.clear();
  return has_replaced ? node.replaces : 0;
}

bool lacks(const Operand& operand, const std::vector<bool>& absent) {
  bool found = false;
  operand.for_each_slot([&](Slot slot) { found = found || absent[slot]; });
  return found;
}

/// Whether the node has to be left out. Its results are then absent too.
bool leaves_out(const Node& node, std::vector<bool>& absent) {
  if (std::ranges::none_of(node.inputs, [&](auto& input) { return lacks(input, absent); })) {
    return false;
  }
  TORCH_CHECK(!node.op || !node.op->schema().is_mutable() || lacks(node.inputs.front(), absent),
              "it needs an input that the batch does not have");
  for (const auto& slot : node.outputs) {
    if (slot) {
      absent[*slot] = true;
    }
  }
  return true;
}

}  // namespace

c10::IValue Operand::evaluate(const Stack& values) const {
  if (items) {
    const c10::impl::GenericList list(type ? type : c10::AnyType::get());
    list.reserve(items->size());
    for (const Operand& item : *items) {
      list.push_back(item.evaluate(values));
    }
    return list;
  }
  const c10::IValue& value = slot ? values[*slot] : constant;
  if (!type || !value.isScalar()) {
    return value;
  }
  if (type->kind() == c10::TypeKind::FloatType) {
    return value.toScalar().toDouble();
  }
  // Only a wrapped number promotes as a Python number does.
  return at::native::wrapped_scalar_tensor(value.toScalar());
}

void Operand::for_each_slot(const std::function<void(Slot)>& use) const {
  if (slot) {
    use(*slot);
  } else if (items) {
    for (const Operand& item : *items) {
      item.for_each_slot(use);
    }
  }
}

std::string Origin::to_string() const {
  return (module.empty() ? "the model's own forward()" : "the module " + module) +
         (module_class.empty() ? "" : " (" + module_class + ")");
}

const Operand* Node::input(std::string_view name) const {
  const auto index = op ? op->schema().argumentIndexWithName(name) : std::nullopt;
  return index ? &inputs.at(static_cast<std::size_t>(*index)) : nullptr;
}

Operand* Node::input(std::string_view name) {
  const Operand* found = std::as_const(*this).input(name);
  return found == nullptr ? nullptr : &inputs[static_cast<std::size_t>(found - inputs.data())];
}

void Graph::plan_memory() {
  std::vector<bool> is_needed(slots);
  for (const Operand& output : outputs) {
    output.for_each_slot([&](Slot slot) { is_needed[slot] = true; });
  }
  for (Node& node : nodes | std::views::reverse) {
    node.last_uses.clear();
    const auto use = [&](Slot slot) {
      if (!is_needed[slot]) {
        is_needed[slot] = true;
        node.last_uses.push_back(slot);
      }
    };
    for (const Operand& input : node.inputs) {
      input.for_each_slot(use);
    }
    for (const auto& output : node.outputs) {
      Operand{.slot = output}.for_each_slot(use);
    }
    std::ranges::for_each(node.subgraphs, &Graph::plan_memory);
  }
}

Stack Graph::run(Stack arguments) const {
  TORCH_CHECK(arguments.size() == inputs, "a graph of ", inputs, " inputs got ", arguments.size());
  std::vector<bool> absent;
  for (Slot slot = 0; slot < inputs; ++slot) {
    if (arguments[slot].isTensor() && !arguments[slot].toTensor().defined()) {
      absent.resize(slots);
      absent[slot] = true;
    }
  }
  Stack values = std::move(arguments);
  values.resize(slots);
  Stack stack;
  std::size_t replaced = 0;
  for (const Node& node : nodes) {
    try {
      if (replaced > 0) {
        --replaced;
      } else if (absent.empty() || !leaves_out(node, absent)) {
        replaced = run_node(node, stack, values);
      }
    } catch (c10::Error& error) {
      error.add_context(c10::str("in ", node.target, ", called by ", node.origin.to_string(),
                                 node.origin.source.empty() ? "" : ", at ", node.origin.source));
      throw;
    }
    for (const Slot slot : node.last_uses) {
      values[slot] = c10::IValue();
    }
  }
  for (const Operand& output : outputs) {
    stack.push_back(!absent.empty() && lacks(output, absent) ? at::Tensor()
                                                             : output.evaluate(values));
  }
  return stack;
}

}  // namespace pytorch

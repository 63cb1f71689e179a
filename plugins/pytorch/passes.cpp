#include "passes.h"

#include <ATen/ATen.h>

#include <numeric>
#include <ranges>

#include "mode_flags.h"

namespace pytorch {
namespace {

c10::OperatorHandle aten(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

std::optional<ModeFlag> mode_flag(const Node& node) {
  if (!node.op) {
    return std::nullopt;
  }
  return find_mode_flag(node.op->schema(), [&](std::size_t index) {
    const Operand& input = node.inputs.at(index);
    return input.slot || input.items ? std::nullopt : std::optional(input.constant);
  });
}

bool is_in_training_mode(const Node& node) {
  const auto flag = mode_flag(node);
  return flag && node.inputs[flag->index].constant != flag->in_evaluation;
}

/// For each slot, the slot whose memory it may share.
std::vector<Slot> owners_of(const Graph& graph) {
  std::vector<Slot> owners(graph.slots);
  std::iota(owners.begin(), owners.end(), 0);
  for (const Node& node : graph.nodes) {
    if (!node.op || node.op->schema().returns().empty() ||
        node.op->schema().returns().front().alias_info() == nullptr) {
      continue;
    }
    const auto& arguments = node.op->schema().arguments();
    const auto shared = std::ranges::find_if(arguments, &c10::Argument::alias_info);
    if (shared == arguments.end()) {
      continue;
    }
    const auto& source = node.inputs[static_cast<std::size_t>(shared - arguments.begin())].slot;
    for (const auto& output : node.outputs) {
      if (source && output) {
        owners[*output] = owners[*source];
      }
    }
  }
  return owners;
}

/// The indices of the inputs that the operator declares to change.
std::vector<std::size_t> written_inputs(const Node& node) {
  std::vector<std::size_t> indices;
  if (node.op) {
    for (std::size_t index = 0; const c10::Argument& argument : node.op->schema().arguments()) {
      if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) {
        indices.push_back(index);
      }
      ++index;
    }
  }
  return indices;
}

/// Python checks this before it calls the operator, which would make running_var a NaN.
void check_batch_norm(const Stack& stack) {
  const at::Tensor& input = stack[0].toTensor();
  TORCH_CHECK(!stack[5].toBool() || input.numel() != input.size(1),
              "Expected more than 1 value per channel when training, got input size ",
              input.sizes());
}

void checked_batch_norm(const Node& node, Stack& stack) {
  check_batch_norm(stack);
  node.op.value().callBoxed(stack);
}

/// _native_batch_norm_legit_functional, through the operator that it was decomposed from.
void functional_batch_norm(const Node& /*node*/, Stack& stack) {
  check_batch_norm(stack);
  const at::Tensor mean = stack[3].toTensor().clone();
  const at::Tensor variance = stack[4].toTensor().clone();
  const at::Tensor output =
      at::batch_norm(stack[0].toTensor(), stack[1].toOptional<at::Tensor>(),
                     stack[2].toOptional<at::Tensor>(), mean, variance, stack[5].toBool(),
                     stack[6].toDouble(), stack[7].toDouble(), /*cudnn_enabled=*/true);
  // The two that are left out serve only the backward pass.
  stack = {output, c10::IValue(), c10::IValue(), mean, variance};
}

/// Makes a node that writes to the input at `index` do nothing, if that shares the memory of
/// `weight`. Only the tensors can tell, since to() and reshape() may have made a copy.
void skip_write(Node& node, std::size_t index, Slot weight) {
  node.inputs.push_back({.slot = weight});
  node.run = [index](const Node& self, Stack& stack) {
    const bool shares = stack[index].toTensor().is_alias_of(stack.back().toTensor());
    stack.pop_back();
    if (shares) {
      stack = {c10::IValue(stack[index])};
    } else {
      self.op.value().callBoxed(stack);
    }
  };
}

/// torchvision and timm drop a branch by multiplying it with empty().bernoulli_(p).div_(p).
bool switch_stochastic_depth(Node& node) {
  if (node.origin.module_class != "StochasticDepth" &&
      !node.origin.module_class.ends_with("DropPath")) {
    return false;
  }
  if (node.target == "aten.bernoulli_.float") {
    node.run = [](const Node& /*node*/, Stack& stack) { stack = {stack[0].toTensor().fill_(1)}; };
  } else if (node.target == "aten.div_.Tensor") {
    node.run = [](const Node& /*node*/, Stack& stack) { stack.resize(1); };
  }
  return node.run != nullptr;
}

void switch_flags(Graph& graph, std::vector<std::string>& doubts) {
  for (Node& node : graph.nodes) {
    if (const auto flag = mode_flag(node)) {
      node.inputs[flag->index] = {.constant = flag->in_evaluation};
    } else if (!switch_stochastic_depth(node) && node.op &&
               node.op->hasTag(at::Tag::nondeterministic_seeded) &&
               node.input("train") == nullptr && node.input("dropout_p") == nullptr) {
      doubts.push_back(node.origin.to_string() + " draws random numbers");
    }
    for (Graph& subgraph : node.subgraphs) {
      switch_flags(subgraph, doubts);
    }
  }
}

bool reads_strides(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.target.find("stride") != std::string::npos || node.target == "aten.view.dtype" ||
           node.target.starts_with("aten.view_as_complex") ||
           std::ranges::any_of(node.subgraphs, reads_strides);
  });
}

bool has_convolution(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.target.starts_with("aten.conv") ||
           std::ranges::any_of(node.subgraphs, has_convolution);
  });
}

}  // namespace

void generalize(Graph& graph) {
  const std::vector<Slot> owners = owners_of(graph);
  std::vector<bool> is_written_later(graph.slots);
  for (Node& node : graph.nodes | std::views::reverse) {
    // The export has dropped each contiguous() that had nothing to do. A copy serves as well as a
    // view, unless something is written to either of them afterwards.
    const auto viewed = node.inputs.empty() ? std::nullopt : node.inputs.front().slot;
    if (viewed && !is_written_later[owners[*viewed]]) {
      if (node.target == "aten.view.default" || node.target == "aten._unsafe_view.default") {
        node.op = aten("aten::reshape");
      } else if (node.target == "aten.view_as.default") {
        node.op = aten("aten::reshape_as");
      }
    }
    if (node.target == "aten._native_batch_norm_legit_functional.default" &&
        node.origin.function != "instance_norm") {
      node.run = functional_batch_norm;
    } else if (node.target == "aten.batch_norm.default") {
      node.run = checked_batch_norm;
    }
    for (const std::size_t index : written_inputs(node)) {
      node.inputs[index].for_each_slot([&](Slot slot) { is_written_later[owners[slot]] = true; });
    }
    std::ranges::for_each(node.subgraphs, generalize);
  }
}

std::set<Slot> written_weights(const Program& program) {
  const std::vector<Slot> owners = owners_of(program.graph);
  std::set<Slot> written;
  const auto note = [&](Slot slot) {
    if (program.weights.contains(owners[slot])) {
      written.insert(owners[slot]);
    }
  };
  for (const Node& node : program.graph.nodes) {
    for (const std::size_t index : written_inputs(node)) {
      node.inputs[index].for_each_slot(note);
    }
    // The norms change these without declaring it.
    for (const char* name : {"running_mean", "running_var"}) {
      if (const Operand* statistics = node.input(name);
          statistics != nullptr && is_in_training_mode(node)) {
        statistics->for_each_slot(note);
      }
    }
  }
  return written;
}

std::optional<std::string> find_lost_assignment(const Program& program) {
  std::vector<bool> is_used(program.graph.slots);
  const auto use = [&](const Operand& operand) {
    operand.for_each_slot([&](Slot slot) { is_used[slot] = true; });
  };
  std::ranges::for_each(program.graph.outputs, use);
  for (const Node& node : program.graph.nodes | std::views::reverse) {
    if (node.outputs.empty() || !written_inputs(node).empty() || mode_flag(node) ||
        std::ranges::any_of(node.outputs,
                            [&](const auto& slot) { return slot && is_used[*slot]; })) {
      std::ranges::for_each(node.inputs, use);
      continue;
    }
    for (const Operand& input : node.inputs) {
      if (const auto weight =
              input.slot ? program.weights.find(*input.slot) : program.weights.end();
          weight != program.weights.end() && weight->second.role == Weight::Role::kBuffer) {
        return weight->second.name;
      }
    }
  }
  return std::nullopt;
}

std::vector<Convolution> convolutions_of(const Program& program) {
  std::vector<Convolution> all;
  for (const Node& node : program.graph.nodes) {
    if (std::ranges::any_of(node.subgraphs, has_convolution)) {
      return {};
    }
    const Operand* weight = node.input("weight");
    const Operand* stride = node.input("stride");
    if (!node.target.starts_with("aten.conv") || weight == nullptr || stride == nullptr ||
        node.target.find("1d.") != std::string::npos ||
        node.target.find("3d.") != std::string::npos) {
      continue;
    }
    // The host cannot judge a weight that is computed.
    const auto own = weight->slot ? program.weights.find(*weight->slot) : program.weights.end();
    if (own == program.weights.end() || own->second.role != Weight::Role::kParameter ||
        !stride->constant.isIntList() || stride->constant.toListRef().empty()) {
      return {};
    }
    const Operand* transposed = node.input("transposed");
    if (own->second.value.dim() == 4) {
      all.push_back({.weight = own->second.value,
                     .stride = std::ranges::max(stride->constant.toIntVector()),
                     .is_transposed = transposed == nullptr
                                          ? node.target.starts_with("aten.conv_transpose")
                                          : transposed->constant.toBool()});
    }
  }
  return reads_strides(program.graph) ? std::vector<Convolution>{} : all;
}

ModeCount count_modes(const Graph& graph) {
  ModeCount count;
  for (const Node& node : graph.nodes) {
    if (mode_flag(node)) {
      ++(is_in_training_mode(node) ? count.training : count.evaluation);
    }
    count.evaluation += node.target == "aten._native_batch_norm_legit_no_training.default" ? 1 : 0;
  }
  return count;
}

std::vector<std::string> switch_to_evaluation(Program& program) {
  std::vector<std::string> doubts;
  switch_flags(program.graph, doubts);
  std::vector<Slot> changed = program.assigned;
  const std::vector<Slot> owners = owners_of(program.graph);
  for (Node& node : program.graph.nodes) {
    const std::vector<std::size_t> indices = written_inputs(node);
    for (const std::size_t index : indices) {
      const Operand written = node.inputs[index];
      written.for_each_slot([&](Slot slot) {
        if (program.weights.contains(owners[slot])) {
          changed.push_back(owners[slot]);
          if (indices.size() == 1 && written.slot &&
              node.op.value().schema().returns().size() == 1) {
            skip_write(node, index, owners[slot]);
          }
        }
      });
    }
  }
  for (const Slot slot : changed) {
    const std::string& name = program.weights.at(slot).name;
    if (!name.ends_with("num_batches_tracked") && !name.ends_with("running_mean") &&
        !name.ends_with("running_var")) {
      doubts.push_back("the model changes " + name);
    }
  }
  return doubts;
}

}  // namespace pytorch

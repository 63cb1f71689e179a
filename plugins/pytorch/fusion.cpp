#include "fusion.h"

#include <ATen/ATen.h>

#include <map>
#include <set>

#include "../common/fused.h"

namespace pytorch {
namespace {

/// Whether the node could see or change anything but its inputs and results.
bool has_effects(const Node& node) {
  return !node.subgraphs.empty() || (node.op && node.op->schema().is_mutable()) ||
         node.input("running_mean") != nullptr;
}

/// Which node makes each value, and how often each is used.
struct Links {
  explicit Links(const Graph& graph) : makers(graph.slots), uses(graph.slots) {
    const auto count = [&](const Operand& operand) {
      operand.for_each_slot([&](Slot slot) { ++uses[slot]; });
    };
    for (const Node& node : graph.nodes) {
      std::ranges::for_each(node.inputs, count);
      if (node.outputs.size() == 1) {
        Operand{.slot = node.outputs.front()}.for_each_slot(
            [&](Slot slot) { makers[slot] = &node; });
      }
    }
    std::ranges::for_each(graph.outputs, count);
  }

  std::vector<const Node*> makers;
  std::vector<int> uses;
};

bool is_plain_call(const Node& node, std::string_view target) {
  return node.target == target && node.op && node.outputs.size() == 1 && !node.grad_mode &&
         !node.autocast;
}

std::optional<double> number_in(const Operand& operand) {
  const c10::IValue& value = operand.constant;
  if (operand.slot || !(value.isDouble() || value.isInt() || value.isTensor())) {
    return std::nullopt;
  }
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.defined() && tensor.dim() == 0 && !tensor.is_complex()
               ? std::optional(tensor.item<double>())
               : std::nullopt;
  }
  return value.toScalar().toDouble();
}

bool all_are(const Operand& operand, int64_t number) {
  return operand.constant.isIntList() &&
         std::ranges::all_of(operand.constant.toIntVector(),
                             [=](int64_t own) { return own == number; });
}

bool has_size(const Operand& operand, std::size_t low, std::size_t high) {
  return operand.constant.isList() && operand.constant.toListRef().size() >= low &&
         operand.constant.toListRef().size() <= high;
}

bool is_same_value(const Operand& first, const Operand& second) {
  return first.slot && first.slot == second.slot;
}

/// A pattern, as far as it has been followed back from its last node.
class Match {
 public:
  Match(const Links& links, const Node& last) : links_(&links), nodes_({&last}) {}

  /// The operands of the call that makes this value, if nothing else uses the value. That node is
  /// then a part of the pattern.
  const Operand* take(const Operand& value, std::string_view target) {
    const Node* maker =
        value.slot && links_->uses[*value.slot] == 1 ? links_->makers[*value.slot] : nullptr;
    if (maker == nullptr || !is_plain_call(*maker, target)) {
      return nullptr;
    }
    nodes_.insert(maker);
    return maker->inputs.data();
  }

  bool found(const char* name, std::vector<Operand> arguments) {
    fused_ = {
        .target = name, .inputs = std::move(arguments), .run = [](const Node& node, Stack& stack) {
          stack = {common::fused(node.target.c_str(), std::move(stack))};
        }};
    return true;
  }

  const std::set<const Node*>& nodes() const { return nodes_; }
  const Node& fused() const { return fused_; }

 private:
  const Links* links_;
  /// In the graph's order.
  std::set<const Node*> nodes_;
  Node fused_;
};

constexpr const char* kMultiply = "aten.mul.Tensor";

/// weight * (x * rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)), perhaps with a cast to fp32.
bool match_rms_norm(Match& match, const Operand& weight, const Operand& other) {
  const Operand* cast = match.take(other, "aten.to.dtype");
  if (cast != nullptr && number_in(cast[1]) != static_cast<double>(at::kFloat)) {
    return false;
  }
  const Operand* product = match.take(cast == nullptr ? other : cast[0], kMultiply);
  const Operand* root = product == nullptr ? nullptr : match.take(product[1], "aten.rsqrt.default");
  const Operand* sum = root == nullptr ? nullptr : match.take(root[0], "aten.add.Tensor");
  const Operand* mean = sum == nullptr ? nullptr : match.take(sum[0], "aten.mean.dim");
  const Operand* power = mean == nullptr ? nullptr : match.take(mean[0], "aten.pow.Tensor_Scalar");
  return power != nullptr && weight.slot && is_same_value(power[0], product[0]) &&
         number_in(power[1]) == 2 && has_size(mean[1], 1, 1) && all_are(mean[1], -1) &&
         mean[2].constant == true && mean[3].constant.isNone() && number_in(sum[1]) &&
         number_in(sum[2]) == 1 &&
         match.found("trainer::rms_norm", {product[0], weight, {.constant = number_in(sum[1])}});
}

bool match_swiglu(Match& match, const Operand& active, const Operand& up) {
  const Operand* gate = match.take(active, "aten.silu.default");
  return gate != nullptr && up.slot && match.found("trainer::swiglu", {gate[0], up});
}

/// x * cos + cat([-x[..., half:], x[..., :half]], -1) * sin
bool match_rope(Match& match, const Operand& first, const Operand& second) {
  const Operand* straight = match.take(first, kMultiply);
  const Operand* crossed = match.take(second, kMultiply);
  const Operand* joined = crossed == nullptr ? nullptr : match.take(crossed[0], "aten.cat.default");
  if (straight == nullptr || joined == nullptr || !joined[0].items ||
      joined[0].items.value().size() != 2) {
    return false;
  }
  const std::vector<Operand>& halves = joined[0].items.value();
  const Operand* negated = match.take(halves[0], "aten.neg.default");
  const Operand* upper = negated == nullptr ? nullptr : match.take(negated[0], "aten.slice.Tensor");
  const Operand* lower = match.take(halves[1], "aten.slice.Tensor");
  const auto is_last_axis = [](const Operand& axis) {
    return number_in(axis) == 3 || number_in(axis) == -1;
  };
  const auto is_half = [&](const Operand* slice) {
    return slice != nullptr && is_same_value(slice[0], straight[0]) && is_last_axis(slice[1]) &&
           number_in(slice[4]) == 1;
  };
  return is_half(upper) && is_half(lower) && is_last_axis(joined[1]) && number_in(lower[2]) == 0 &&
         lower[3].constant.isInt() && number_in(upper[2]) == number_in(lower[3]) &&
         number_in(upper[3]) >= 2 * lower[3].constant.toScalar().toDouble() && straight[1].slot &&
         crossed[1].slot &&
         match.found("trainer::rope",
                     {straight[0], straight[1], crossed[1], lower[3], {.constant = true}});
}

/// The ReLU may come before the pooling, or after it.
bool match_batch_norm_pool(Match& match, const Node& last) {
  const auto is_relu = [](const Node& node) {
    return is_plain_call(node, "aten.relu.default") || is_plain_call(node, "aten.relu_.default");
  };
  const Operand* pool = nullptr;
  const Operand* before = nullptr;
  if (is_relu(last)) {
    pool = before = match.take(last.inputs[0], "aten.max_pool2d.default");
  } else if (is_plain_call(last, "aten.max_pool2d.default")) {
    pool = last.inputs.data();
    before = match.take(pool[0], "aten.relu.default");
    before = before == nullptr ? match.take(pool[0], "aten.relu_.default") : before;
  }
  const Operand* norm =
      before == nullptr ? nullptr : match.take(before[0], "aten.batch_norm.default");
  return norm != nullptr && has_size(pool[1], 1, 2) && all_are(pool[1], 2) && all_are(pool[2], 2) &&
         all_are(pool[3], 0) && all_are(pool[4], 1) &&
         match.found("trainer::batch_norm_pool_relu", {norm, norm + 8});
}

std::optional<Match> match_ending_at(const Links& links, const Node& last) {
  std::vector<std::function<bool(Match&)>> patterns = {
      [&](Match& match) { return match_batch_norm_pool(match, last); }};
  const std::vector<Operand>& in = last.inputs;
  if (is_plain_call(last, kMultiply)) {
    for (const auto pattern : {match_rms_norm, match_swiglu}) {
      patterns.emplace_back([&, pattern](Match& match) { return pattern(match, in[0], in[1]); });
      patterns.emplace_back([&, pattern](Match& match) { return pattern(match, in[1], in[0]); });
    }
  } else if (is_plain_call(last, "aten.add.Tensor") && number_in(in[2]) == 1) {
    patterns.emplace_back([&](Match& match) { return match_rope(match, in[0], in[1]); });
  }
  for (const auto& pattern : patterns) {
    if (Match match(links, last); pattern(match)) {
      return match;
    }
  }
  return std::nullopt;
}

/// Whether all of the pattern's nodes can wait until its last one.
bool can_gather(const Match& match) {
  constexpr std::ptrdiff_t kLongestPattern = 256;
  const Node* first = *match.nodes().begin();
  const Node* last = *match.nodes().rbegin();
  bool has_own_effects = false;
  return last - first <= kLongestPattern && std::all_of(first, last, [&](const Node& node) {
           if (match.nodes().contains(&node)) {
             has_own_effects = has_own_effects || has_effects(node);
             return true;
           }
           return !has_own_effects && !has_effects(node);
         });
}

/// `x[:, None]` leaves slices of whole dimensions, whose backward pass would copy the gradient.
void skip_whole_slice(Node& node) {
  if (is_plain_call(node, "aten.slice.Tensor") && number_in(node.inputs[2]) == 0 &&
      node.inputs[3].constant == INT64_MAX && number_in(node.inputs[4]) == 1) {
    node.run = [](const Node& /*node*/, Stack& stack) {
      stack = {stack.front().toTensor().alias()};
    };
  }
}

}  // namespace

void fuse(Graph& graph) {
  std::ranges::for_each(graph.nodes, skip_whole_slice);
  const Links links(graph);
  std::set<const Node*> moved;
  std::map<const Node*, std::vector<Node>> groups;
  for (const Node& last : graph.nodes) {
    const std::optional<Match> match = match_ending_at(links, last);
    if (!match || !can_gather(*match) || std::ranges::any_of(match->nodes(), [&](const Node* node) {
          return moved.contains(node);
        })) {
      continue;
    }
    std::vector<Node>& group = groups[&last] = {match->fused()};
    group.front().origin = last.origin;
    group.front().outputs = last.outputs;
    group.front().replaces = match->nodes().size();
    for (const Node* node : match->nodes()) {
      moved.insert(node);
      group.push_back(*node);
    }
  }
  std::vector<Node> result;
  for (const Node& node : graph.nodes) {
    if (moved.contains(&node)) {
      std::ranges::move(groups[&node], std::back_inserter(result));
    } else {
      result.push_back(node);
    }
  }
  graph.nodes = std::move(result);
}

std::optional<Graph> without_output_layer(Graph graph) {
  const auto slot = graph.outputs.empty() ? std::nullopt : graph.outputs.front().slot;
  const Links links(graph);
  if (!slot || links.uses[*slot] != 1 || graph.nodes.empty() ||
      links.makers[*slot] != &graph.nodes.back() ||
      !is_plain_call(graph.nodes.back(), "aten.linear.default")) {
    return std::nullopt;
  }
  std::vector<Operand> layer = graph.nodes.back().inputs;
  if (!layer[0].slot || !layer[1].slot) {
    return std::nullopt;
  }
  layer.resize(layer[2].slot ? 3 : 2);
  graph.nodes.pop_back();
  graph.outputs.insert(graph.outputs.erase(graph.outputs.begin()), layer.begin(), layer.end());
  return graph;
}

}  // namespace pytorch

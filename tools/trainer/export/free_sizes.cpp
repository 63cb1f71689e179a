#include "tools/trainer/export/free_sizes.h"

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

namespace trainer::cli {
namespace {

namespace jit = torch::jit;

/// A Python number reaches an operator as a tensor with a mark, which no file keeps. Without the
/// mark, 0.5 would turn integers into doubles.
void unwrap_numbers(const GraphHandle& graph) {
  for (jit::Node* node : graph->nodes()) {
    for (std::size_t index = 0; index < node->inputs().size() && node->kind().is_aten(); ++index) {
      jit::Value* input = node->input(index);
      if (const auto constant = jit::toIValue(input);
          constant && constant->isTensor() && constant->toTensor().defined() &&
          constant->toTensor().unsafeGetTensorImpl()->is_wrapped_number()) {
        const jit::WithInsertPoint here(node);
        node->replaceInput(index, graph->insertConstant(constant->toTensor().item()));
        if (node->maybeOperator() == nullptr) {
          node->replaceInput(index, input);
        }
      }
    }
  }
  jit::EliminateDeadCode(graph);
}

bool is_same(const c10::IValue& first, const c10::IValue& second) {
  if (first.isTensor() && second.isTensor()) {
    const at::Tensor& one = first.toTensor();
    const at::Tensor& other = second.toTensor();
    return one.is_same(other) ||
           (one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
            (one.eq(other) | (one.isnan() & other.isnan())).all().item<bool>());
  }
  return first == second || (first.isDouble() && second.isDouble() &&
                             std::isnan(first.toDouble()) && std::isnan(second.toDouble()));
}

/// Builds formulas from the sizes of the graph's inputs. Each term is a set of free dimensions,
/// written as the bits of a number, and stands for the product of their sizes.
class Formulas {
 public:
  Formulas(jit::Graph& graph, const Examples& examples, Sizes base)
      : graph_(&graph), base_(std::move(base)) {
    const jit::WithInsertPoint start(*graph.nodes().begin());
    // Taking a size from an input that is used anyway keeps the target out of the file's inputs.
    const Batch example = examples.make(base_, /*first=*/0);
    std::map<std::int64_t, jit::Value*> by_dimension;
    for (std::size_t index = 1; const auto& entry : example.tensors()) {
      jit::Value* input = graph.inputs()[index++];
      for (std::int64_t dimension = 0; const Json& size : examples.shape_of(entry.first)) {
        if (size.is_string() && input->hasUses() && !by_dimension.contains(dimension)) {
          by_dimension[dimension] = graph.insert(c10::aten::size, {input, dimension});
        }
        ++dimension;
      }
    }
    if (by_dimension.size() != base_.size()) {
      fail("its outputs come from no tensor operation on an input with the free dimensions");
    }
    std::ranges::copy(by_dimension | std::views::values, std::back_inserter(sizes_));
  }

  /// `values` has a constant's value in each trace.
  jit::Value* fit(std::vector<std::int64_t> values) const {
    // Along one dimension after the other, two values become an offset and a slope.
    for (std::size_t dimension = 0; dimension < base_.size(); ++dimension) {
      const std::size_t bit = std::size_t{1} << dimension;
      for (std::size_t term = 0; term < values.size(); ++term) {
        if ((term & bit) != 0) {
          values[term] -= values[term ^ bit];
          values[term ^ bit] -= values[term] * base_[dimension];
        }
      }
    }
    jit::Value* sum = nullptr;
    for (std::size_t term = 0; term < values.size(); ++term) {
      if (values[term] != 0) {
        jit::Value* part = product(term, values[term]);
        sum = sum == nullptr ? part : graph_->insert(c10::aten::add, {sum, part});
      }
    }
    return sum;
  }

 private:
  jit::Value* product(std::size_t term, std::int64_t factor) const {
    jit::Value* result = factor == 1 && term != 0 ? nullptr : graph_->insertConstant(factor);
    for (std::size_t dimension = 0; dimension < sizes_.size(); ++dimension) {
      if ((term >> dimension) % 2 == 1) {
        result = result == nullptr ? sizes_[dimension]
                                   : graph_->insert(c10::aten::mul, {result, sizes_[dimension]});
      }
    }
    return result;
  }

  jit::Graph* graph_;
  Sizes base_;
  std::vector<jit::Value*> sizes_;
};

const char* user_of(const jit::Node* constant) {
  const jit::Node* user = constant;
  while (!user->kind().is_aten() && !user->outputs().empty() && user->output(0)->hasUses()) {
    user = user->output(0)->uses().front().user;
  }
  return user->kind().toQualString();
}

}  // namespace

GraphHandle free_sizes(const Examples& examples,
                       const std::function<GraphHandle(const Sizes&)>& trace) {
  // A batch of 1 is often a special case.
  Sizes base = examples.sizes();
  std::ranges::for_each(base, [](std::int64_t& size) { --size; });
  base.front() = 2;
  // In the trace with the number n, the dimensions whose bit is set in n are larger by one.
  std::vector<GraphHandle> graphs;
  std::vector<std::vector<jit::Node*>> nodes;
  for (std::size_t number = 0; number < std::size_t{1} << base.size(); ++number) {
    Sizes sizes = base;
    for (std::size_t dimension = 0; dimension < sizes.size(); ++dimension) {
      sizes[dimension] += static_cast<std::int64_t>((number >> dimension) % 2);
    }
    const GraphHandle& graph = graphs.emplace_back(trace(sizes));
    unwrap_numbers(graph);
    nodes.emplace_back(graph->nodes().begin(), graph->nodes().end());
    if (!std::ranges::equal(nodes.front(), nodes.back(), {}, &jit::Node::kind, &jit::Node::kind)) {
      fail(
          "it runs other operations for the sizes {} than for {}, as a loop over the samples does\n"
          "work on the whole batch at once",
          sizes, base);
    }
  }

  const Formulas formulas(*graphs.front(), examples, base);
  for (std::size_t place = 0; place < nodes.front().size(); ++place) {
    jit::Node* node = nodes.front()[place];
    const auto own =
        node->kind() == c10::prim::Constant ? jit::toIValue(node->output()) : std::nullopt;
    if (!own) {
      continue;
    }
    std::vector<c10::IValue> values;
    std::ranges::transform(nodes, std::back_inserter(values), [&](const auto& all) {
      return jit::toIValue(all[place]->output()).value();
    });
    if (std::ranges::all_of(values,
                            [&](const c10::IValue& value) { return is_same(*own, value); })) {
      continue;
    }
    if (!std::ranges::all_of(values, &c10::IValue::isInt)) {
      fail(
          "it gives {} a {} that changes from one batch to the next, and is not computed by tensor "
          "operations\nuse those, as with mean() in place of a division by the batch size",
          user_of(node), own->isTensor() ? "tensor" : "number");
    }
    std::vector<std::int64_t> integers;
    std::ranges::transform(values, std::back_inserter(integers), &c10::IValue::toInt);
    const jit::WithInsertPoint here(node);
    node->output()->replaceAllUsesWith(formulas.fit(integers));
  }
  return graphs.front();
}

}  // namespace trainer::cli

#include "tools/trainer/export/trace.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/passes/constant_pooling.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include "tools/trainer/export/free_sizes.h"

namespace trainer::cli {
namespace {

namespace jit = torch::jit;

/// The parameters and buffers of `module`, under the same names.
jit::Module mirror(const torch::nn::Module& module,
                   const std::shared_ptr<jit::CompilationUnit>& unit) {
  jit::Module copy("__torch__.Module", unit, /*shouldMangle=*/true);
  copy.register_attribute("training", c10::BoolType::get(), false);
  for (const auto& item : module.named_parameters(/*recurse=*/false)) {
    copy.register_parameter(item.key(), item.value(), /*is_buffer=*/false);
  }
  for (const auto& item : module.named_buffers(/*recurse=*/false)) {
    copy.register_buffer(item.key(), item.value());
  }
  for (const auto& item : module.named_children()) {
    copy.register_module(item.key(), mirror(*item.value(), unit));
  }
  return copy;
}

/// The tensors whose values C++ code has read during this thread's trace. A profiler's callback
/// cannot carry a pointer.
thread_local std::vector<jit::Value*> values_read;

std::unique_ptr<at::ObserverContext> note_read(const at::RecordFunction& call) {
  static const std::set<std::string_view> readers = {"aten::item", "aten::_local_scalar_dense",
                                                     "aten::is_nonzero", "aten::equal",
                                                     "aten::allclose"};
  // Inside a traced operator, tracing is off.
  if (jit::tracer::isTracing() && readers.contains(call.name())) {
    for (const c10::IValue& input : call.inputs()) {
      if (input.isTensor() && jit::tracer::getTracingState()->hasValue(input)) {
        values_read.push_back(jit::tracer::getValueTrace(input));
      }
    }
  }
  return nullptr;
}

void refuse_reads_of_inputs(const jit::Graph& graph) {
  // The first input is the module.
  std::set<const jit::Value*> from_inputs(graph.inputs().begin() + 1, graph.inputs().end());
  const auto is_from_inputs = [&](const jit::Value* value) { return from_inputs.contains(value); };
  for (const jit::Node* node : graph.nodes()) {
    if (std::ranges::any_of(node->inputs(), is_from_inputs)) {
      from_inputs.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  if (std::ranges::any_of(values_read, is_from_inputs)) {
    fail(
        "it reads a value that depends on its input, as item() and torch.cond do, and the file "
        "would keep what it did for one example\ncompute with tensors instead, as with where()");
  }
}

/// A loss is for training, and would make the target an input of the file. An empty output holds
/// the place of one that only training has.
std::vector<std::string> outputs_of(const Batch& results) {
  std::vector<std::string> names;
  for (const auto& entry : results.tensors()) {
    if ((entry.first != "loss" || results.tensors().size() == 1) && entry.second.numel() > 0) {
      names.push_back(entry.first);
    }
  }
  if (names.empty()) {
    fail("it returns no tensor");
  }
  return names;
}

std::shared_ptr<jit::Graph> trace_once(NamedModel& model, const Examples& examples,
                                       const Sizes& sizes, TracedModel& traced) {
  const Batch example = examples.make(sizes, /*first=*/0);
  jit::Stack inputs;
  for (const auto& entry : example.tensors()) {
    inputs.emplace_back(entry.second);
  }
  const auto forward = [&](const jit::Stack& given) -> jit::Stack {
    Batch batch;
    for (std::size_t index = 0; const auto& entry : example.tensors()) {
      batch.set(entry.first, given[index++].toTensor());
    }
    values_read.clear();
    const auto handle =
        at::addThreadLocalCallback(at::RecordFunctionCallback(note_read).needsInputs(true));
    const auto leave = c10::make_scope_exit([&] { at::removeCallback(handle); });
    const Batch results = model.forward(examples.preprocess(batch));
    refuse_reads_of_inputs(*jit::tracer::getTracingState()->graph);
    traced.outputs = outputs_of(results);
    jit::Stack outputs;
    for (const std::string& name : traced.outputs) {
      outputs.emplace_back(results[name]);
    }
    return {outputs.size() == 1 ? outputs.front() : c10::ivalue::Tuple::create(outputs)};
  };
  const auto no_name = [](const at::Tensor& /*tensor*/) { return std::string(); };
  return jit::tracer::trace(inputs, forward, no_name, /*strict=*/false, /*force_outplace=*/false,
                            &traced.module)
      .first->graph;
}

/// Drops the inputs that nothing uses, and names the others.
std::vector<std::string> name_inputs(jit::Graph& graph, const Batch& example) {
  std::vector<std::string> names;
  for (const auto& entry : example.tensors()) {
    if (jit::Value* input = graph.inputs()[names.size() + 1]; input->hasUses()) {
      input->setDebugName(entry.first);
      names.push_back(entry.first);
    } else {
      graph.eraseInput(names.size() + 1);
    }
  }
  if (names.empty()) {
    fail("its outputs come from no tensor operation on its inputs");
  }
  return names;
}

}  // namespace

TracedModel trace_model(NamedModel& model, const Examples& examples) {
  const auto unit = std::make_shared<jit::CompilationUnit>();
  TracedModel traced{.module = mirror(model.model(), unit), .inputs = {}, .outputs = {}};
  const std::shared_ptr<jit::Graph> graph = free_sizes(
      examples, [&](const Sizes& sizes) { return trace_once(model, examples, sizes, traced); });
  jit::EliminateDeadCode(graph);
  jit::ConstantPooling(graph);
  traced.inputs = name_inputs(*graph, examples.make(examples.sizes(), /*first=*/0));
  const c10::QualifiedName name(traced.module.type()->name().value(), "forward");
  traced.module.type()->addMethod(unit->create_function(name, graph));
  return traced;
}

}  // namespace trainer::cli

// An imported model has no modules to put into evaluation mode, so its operators are changed.

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <span>

#include "plugins/runtime/fine_tuning/features.h"

namespace trainer::fine_tuning {
namespace {

/// It ranks above autocast and autograd, and LibTorch itself does not use it.
constexpr auto kStatisticsKey = c10::DispatchKey::DeferredInit;

struct Statistics {
  struct Buffer {
    /// Holding it keeps its address from being used again.
    at::Tensor tensor;
    /// Whether it is a norm's own, so that a write to it can be left out.
    bool ignores_writes = false;
  };

  const Buffer* find(const c10::IValue& value) const {
    const bool has_data = value.isTensor() && value.toTensor().has_storage();
    const auto found = has_data ? frozen.find(value.toTensor().const_data_ptr()) : frozen.end();
    return found == frozen.end() ? nullptr : &found->second;
  }
  void add(const at::Tensor& tensor, bool ignores_writes) {
    if (tensor.has_storage() && tensor.numel() > 0) {
      frozen[tensor.const_data_ptr()] = {.tensor = tensor, .ignores_writes = ignores_writes};
    }
  }

  std::unordered_map<const void*, Buffer> frozen;
};

/// Those of the forward pass on this thread. An operator's kernel has no other way to get them.
thread_local Statistics* statistics = nullptr;

void switch_to_evaluation(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments) {
  const auto mean = schema.argumentIndexWithName("running_mean");
  if (!mean || statistics->find(arguments[*mean]) == nullptr) {
    return;
  }
  for (const char* name : {"training", "use_input_stats"}) {
    if (const auto flag = schema.argumentIndexWithName(name)) {
      arguments[*flag] = false;
      return;
    }
  }
  TORCH_CHECK(schema.name().find("_with_update") == std::string::npos, schema.name(),
              " cannot be frozen; export the model without run_decompositions()");
}

void hold_statistics(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_once(kStatisticsKey);
  const c10::FunctionSchema& schema = op.schema();
  const std::size_t first = stack->size() - schema.arguments().size();
  if (statistics == nullptr || first == stack->size()) {
    op.callBoxed(stack);
    return;
  }
  const Statistics::Buffer* self = statistics->find((*stack)[first]);
  if (self != nullptr && self->ignores_writes &&
      (schema.name() == "aten::add_" || schema.name() == "aten::copy_")) {
    stack->resize(first + 1);
    return;
  }
  switch_to_evaluation(schema, std::span(*stack).subspan(first));
  op.callBoxed(stack);
  // An exported graph may work on a copy, and assign it at its end.
  if (self != nullptr && schema.name() == "aten::clone") {
    statistics->add(stack->back().toTensor(), self->ignores_writes);
  }
}

}  // namespace

host::ForwardMode freeze_statistics(const NamedTensors& buffers) {
  static const torch::Library kernels = [] {
    torch::Library library(torch::Library::IMPL, "_", kStatisticsKey, "trainer", 0);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&hold_statistics>());
    return library;
  }();
  return [buffers](const std::function<void()>& pass) {
    Statistics own;
    for (const auto& [name, tensor] : buffers) {
      own.add(tensor, name.ends_with("running_mean") || name.ends_with("running_var") ||
                          name.ends_with("num_batches_tracked"));
    }
    const auto restore =
        c10::make_scope_exit([outer = std::exchange(statistics, &own)] { statistics = outer; });
    const c10::impl::IncludeDispatchKeyGuard mode(kStatisticsKey);
    pass();
  };
}

}  // namespace trainer::fine_tuning

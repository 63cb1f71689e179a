// What a GPU has, and the CPU's kernels do not supply: autocast, a fused LSTM cell, and
// collectives.

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>

#include "plugins/runtime/common/future_work.h"
#include "sdk/host/backend.h"
#include "sdk/host/operator_override.h"
#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

void run_in_lower_precision(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  for (c10::IValue& value : std::span(*stack).last(op.schema().arguments().size())) {
    change_tensors(value, [](const at::Tensor& tensor) {
      return at::autocast::cached_cast(at::autocast::get_autocast_dtype(kType), tensor, kType);
    });
  }
  op.callBoxed(stack);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> lstm_cell(
    const at::Tensor& input_gates, const at::Tensor& hidden_gates, const at::Tensor& cell,
    const std::optional<at::Tensor>& input_bias, const std::optional<at::Tensor>& hidden_bias) {
  at::Tensor sum = input_gates + hidden_gates;
  if (input_bias && input_bias->defined()) {
    sum = sum + *input_bias + hidden_bias.value();
  }
  const std::vector<at::Tensor> gates = sum.chunk(4, 1);
  const at::Tensor next = (gates[1].sigmoid() * cell) + (gates[0].sigmoid() * gates[2].tanh());
  return {gates[3].sigmoid() * next.tanh(), next, sum};
}

/// The group's backend for the CPU does the work, whichever one it has for the device.
void run_collective(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::IValue tensors = stack->at(0);
  log("collective: " +
      stack->at(1).toCustomClass<c10d::ProcessGroup>()->getBackend(kType)->getBackendName());
  change_tensors(stack->at(0), on_host);
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  stack->back().toCustomClass<c10d::Work>()->wait();
  const auto work = c10::make_intrusive<runtime::FutureWork>(tensors.toTensorVector());
  work->deliver({});
  *stack = {tensors, c10::intrusive_ptr<c10d::Work>(work)};
}

}  // namespace

void register_stand_ins() {
  using c10::DispatchKey;
  using torch::CppFunction;
  const host::QuietOverrides quiet;
  static torch::Library fallbacks(torch::Library::IMPL, "_", DispatchKey::AutocastPrivateUse1, "",
                                  0);
  fallbacks.fallback(CppFunction::makeFallthrough());

  static torch::Library aten = host::aten_overrides();
  for (const char* name : {"addmm", "conv2d", "conv_transpose2d.input", "linear", "matmul", "mm",
                           "scaled_dot_product_attention"}) {
    aten.impl(name, torch::dispatch(DispatchKey::AutocastPrivateUse1,
                                    CppFunction::makeFromBoxedFunction<&run_in_lower_precision>()));
  }
  aten.impl("_thnn_fused_lstm_cell", torch::dispatch(DispatchKey::AutogradPrivateUse1, &lstm_cell));

  static torch::Library collectives(torch::Library::IMPL, "c10d", DispatchKey::PrivateUse1, "", 0);
  for (const char* name : {"allreduce_", "broadcast_"}) {
    collectives.impl(name, CppFunction::makeFromBoxedFunction<&run_collective>());
  }
}

}  // namespace trainer::simulated

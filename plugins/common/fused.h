#pragma once

// Calls the fused operators of the CPU kernels, which are there only with meta.fast_kernels.

#include <ATen/core/dispatch/Dispatcher.h>

namespace common {

inline bool has_fast_kernels() {
  return c10::Dispatcher::singleton().findSchema({"trainer::swiglu", ""}).has_value();
}

/// What the operator `name` returns, or nothing if it is not there or does not serve these
/// arguments. The caller then computes the same with LibTorch's operators.
inline std::vector<at::Tensor> fused_results(const char* name, torch::jit::Stack arguments) {
  const bool fits = std::ranges::all_of(arguments, [](const c10::IValue& value) {
    return value.isTensor() ? value.toTensor().defined() && value.toTensor().is_cpu() &&
                                  value.toTensor().layout() == at::kStrided
                            : !value.isNone();
  });
  // An export must hold only operators that PyTorch has.
  if (!fits || c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer)) {
    return {};
  }
  const auto op = c10::Dispatcher::singleton().findSchema({name, ""});
  if (!op) {
    return {};
  }
  op->callBoxed(arguments);
  return arguments.back().toTensorVector();
}

/// The first of those results, or an undefined tensor.
inline at::Tensor fused(const char* name, torch::jit::Stack arguments) {
  const std::vector<at::Tensor> results = fused_results(name, std::move(arguments));
  return results.empty() ? at::Tensor() : results.front();
}

}  // namespace common

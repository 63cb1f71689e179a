#include "plugins/runtime/cuda/rnn.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "sdk/host/operator_override.h"

namespace trainer::cuda {
namespace {

using torch::jit::Stack;

/// The arguments of one call, by their names in the operator's schema.
class RnnCall {
 public:
  RnnCall(const c10::OperatorHandle& op, Stack arguments)
      : op_(&op), arguments_(std::move(arguments)) {}

  /// "input", or "data" for a packed sequence.
  c10::IValue& input() { return arguments_.front(); }
  c10::IValue& operator[](const char* name) {
    return arguments_.at(
        static_cast<std::size_t>(op_->schema().argumentIndexWithName(name).value()));
  }

  Stack run() const {
    Stack stack = arguments_;
    op_->callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, stack);
    return stack;
  }

 private:
  const c10::OperatorHandle* op_;
  Stack arguments_;
};

/// An LSTM has a list of two hidden states, and the others have one tensor.
template <class Change>
c10::IValue map_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    return change(value.toTensor());
  }
  std::vector<at::Tensor> tensors = value.toTensorVector();
  std::ranges::transform(tensors, tensors.begin(), change);
  return tensors;
}

Stack run_layer_by_layer(RnnCall call) {
  const std::int64_t layers = call["num_layers"].toInt();
  const double dropout = std::exchange(call["dropout"], 0.0).toDouble();
  const c10::IValue first_states = call["hx"];
  const std::vector<at::Tensor> parameters = call["params"].toTensorVector();
  const std::int64_t per_layer = std::ssize(parameters) / layers;
  call["num_layers"] = 1;

  Stack results;
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const auto first = parameters.begin() + (layer * per_layer);
    call["params"] = std::vector(first, first + per_layer);
    call["hx"] = map_tensors(first_states, [&](const at::Tensor& states) {
      return states.chunk(layers).at(static_cast<std::size_t>(layer));
    });
    const Stack earlier = std::exchange(results, call.run());
    // After the output come the last states, of all layers so far.
    for (std::size_t index = 1; index < earlier.size(); ++index) {
      results[index] = at::cat({earlier[index].toTensor(), results[index].toTensor()});
    }
    if (layer + 1 < layers) {
      call.input() = at::dropout(results.front().toTensor(), dropout, /*train=*/true);
    }
  }
  return results;
}

Stack run_with_plain_dropout(RnnCall& call) {
  if (!call["train"].toBool() || call["dropout"].toDouble() == 0) {
    return call.run();
  }
  // cuDNN copies one layer's weights into a buffer of their own, and would warn of that.
  const host::QuietOverrides quiet;
  return run_layer_by_layer(call);
}

template <at::ScalarType kInPlaceOfBf16>
void rnn_kernel(const c10::OperatorHandle& op, Stack* stack) {
  const std::size_t count = op.schema().arguments().size();
  RnnCall call(op, torch::jit::pop(*stack, count));
  const c10::DeviceType device = call.input().toTensor().device().type();
  Stack results;
  if (at::autocast::is_autocast_enabled(device) &&
      at::autocast::get_autocast_dtype(device) == at::kBFloat16) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(
        at::autocast::get_autocast_dispatch_key_from_device_type(device));
    for (c10::IValue* value : {&call.input(), &call["hx"], &call["params"]}) {
      *value = map_tensors(*value, [&](const at::Tensor& tensor) {
        return at::autocast::cached_cast(kInPlaceOfBf16, tensor, device);
      });
    }
    const host::QuietOverrides quiet;
    results = run_with_plain_dropout(call);
  } else {
    results = run_with_plain_dropout(call);
  }
  std::ranges::move(results, std::back_inserter(*stack));
}

}  // namespace

torch::Library override_rnns(c10::DispatchKey autograd_key, bool cudnn_has_bf16) {
  torch::Library library = host::aten_overrides(autograd_key);
  for (const char* name : {"lstm.input", "lstm.data", "gru.input", "gru.data", "rnn_tanh.input",
                           "rnn_tanh.data", "rnn_relu.input", "rnn_relu.data"}) {
    using torch::CppFunction;
    library.impl(name, cudnn_has_bf16
                           ? CppFunction::makeFromBoxedFunction<&rnn_kernel<at::kBFloat16>>()
                           : CppFunction::makeFromBoxedFunction<&rnn_kernel<at::kFloat>>());
  }
  return library;
}

}  // namespace trainer::cuda

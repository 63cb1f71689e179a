#include "plugins/runtime/cuda/operator_trace.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/graph_task.h>

namespace trainer::cuda {
namespace {

// LibTorch's observers are plain functions. It calls them on the thread that added them, and on
// the thread that runs a backward pass while the first one waits.
std::atomic<OperatorTrace*> recording = nullptr;
thread_local int depth = 0;

bool in_backward() { return torch::autograd::get_current_graph_task_id() != -1; }

}  // namespace

OperatorTrace::OperatorTrace(const std::vector<at::Tensor>& inputs) {
  for (const at::Tensor& input : inputs) {
    add_known(input, /*is_input=*/true);
    inputs_and_versions_.emplace_back(input, input._version());
  }
}

void OperatorTrace::record(const std::function<void()>& step) {
  // Only the outermost calls count. What an operator calls in turn follows from its arguments.
  const auto enter = [](const at::RecordFunction& function) {
    if (function.operator_name() && depth++ == 0) {
      recording.load()->enter(function);
    }
    return std::unique_ptr<at::ObserverContext>();
  };
  const auto leave = [](const at::RecordFunction& function, at::ObserverContext* /*context*/) {
    if (function.operator_name() && --depth == 0) {
      recording.load()->leave(function);
    }
  };
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  recording = this;
  const auto stop = c10::make_scope_exit([&] {
    recording = nullptr;
    at::removeCallback(handle);
  });
  step();
}

void OperatorTrace::record_forward(const std::function<void()>& pass) {
  in_forward_ = true;
  const auto stop = c10::make_scope_exit([&] { in_forward_ = false; });
  pass();
}

void OperatorTrace::enter(const at::RecordFunction& function) {
  if (in_forward_ || in_backward()) {
    Call& call = calls_.emplace_back(Call{.name = function.name(), .arguments = ""});
    for (const c10::IValue& input : function.inputs()) {
      describe(input, call);
    }
  }
}

void OperatorTrace::leave(const at::RecordFunction& function) {
  if (!in_forward_) {
    return;
  }
  for (const c10::IValue& output : function.outputs()) {
    if (output.isTensor()) {
      add_known(output.toTensor(), /*is_input=*/false);
    } else if (output.isTensorList()) {
      for (const at::Tensor& tensor : output.toTensorVector()) {
        add_known(tensor, /*is_input=*/false);
      }
    }
  }
}

void OperatorTrace::add_known(const at::Tensor& tensor, bool is_input) {
  if (tensor.defined() && tensor.has_storage() &&
      !outside_.contains(tensor.storage().unsafeGetStorageImpl())) {
    known_.try_emplace(tensor.storage().unsafeGetStorageImpl(),
                       Known{.storage = tensor.storage().getWeakStorageImpl(),
                             .number = known_.size(),
                             .is_input = is_input});
  }
}

void OperatorTrace::describe(const c10::IValue& value, Call& call) {
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      describe(element, call);
    }
  } else if (value.isGenerator()) {
    obstacle_ = "it gives " + call.name + " a random generator of its own";
  } else if (!value.isTensor()) {
    call.arguments += c10::str(value);
  } else if (const at::Tensor& tensor = value.toTensor(); tensor.defined()) {
    if (in_backward()) {
      // Its tensors are those that the forward pass has saved, some of them inside an operator.
      call.arguments +=
          tensor.is_cpu() && tensor.dim() == 0 ? c10::str(c10::IValue(tensor.item()), ",") : ",";
      return;
    }
    if (tensor.is_cpu() || !tensor.has_storage()) {
      obstacle_ = "it gives " + call.name + " a tensor that is sparse, or not on the GPU";
      return;
    }
    const c10::StorageImpl* storage = tensor.storage().unsafeGetStorageImpl();
    call.arguments += c10::str(tensor.scalar_type(), tensor.sizes(), tensor.storage_offset());
    if (const auto known = known_.find(storage); known != known_.end()) {
      call.arguments += c10::str("#", known->second.number);
    } else {
      outside_.emplace(storage, tensor.storage());
      call.arguments += c10::str("@", tensor.storage().data(), tensor.requires_grad());
    }
  }
  call.arguments += ",";
}

std::string OperatorTrace::obstacle() const {
  for (const auto& [input, version] : inputs_and_versions_) {
    if (input._version() != version) {
      return "it changes a tensor of the batch in place";
    }
  }
  for (const auto& entry : known_) {
    if (!entry.second.is_input && !entry.second.storage.expired()) {
      return "it keeps one of its tensors for later";
    }
  }
  return obstacle_;
}

std::string OperatorTrace::difference_from(const OperatorTrace& other) const {
  const auto [own, theirs] = std::ranges::mismatch(calls_, other.calls_);
  if (own == calls_.end() && theirs == other.calls_.end()) {
    return "";
  }
  return own == calls_.end() || theirs == other.calls_.end() || own->name != theirs->name
             ? "it does not call the same operators in each step"
             : "it does not give " + own->name + " the same numbers and tensors in each step";
}

}  // namespace trainer::cuda

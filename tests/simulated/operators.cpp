// Runs each of the CPU's kernels for the simulated device, after the checks that CUDA's would make.

#include <ATen/ATen.h>
#include <ATen/native/ForeachUtils.h>

#include "sdk/host/operator_override.h"
#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

using torch::jit::Stack;

bool is_one_of(const c10::OperatorHandle& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op.schema().name()) > 0;
}

/// CUDA takes a CPU tensor of one number in elementwise operators, and copies indices by itself.
void check_argument(const c10::OperatorHandle& op, const c10::Argument& argument,
                    const at::Tensor& tensor) {
  const bool is_index =
      argument.name() == "indices" && is_one_of(op, {"aten::index", "aten::_index_put_impl_"});
  if (is_index && (tensor.is_cpu() || tensor.scalar_type() == at::kBool)) {
    wait_for_device(op.schema().name() + " with a mask, or with indices on the host");
    return;
  }
  const bool is_number =
      tensor.is_cpu() && tensor.dim() == 0 && argument.alias_info() == nullptr &&
      (op.hasTag(at::Tag::pointwise) || tensor.unsafeGetTensorImpl()->is_wrapped_number() ||
       is_one_of(op, {"aten::fill_", "aten::masked_fill_", "aten::_index_put_impl_"}));
  TORCH_CHECK(is_number || tensor.device() == current_device(),
              "Expected all tensors to be on the same device, but ", op.schema().name(),
              " got its argument ", argument.name(), " on ", tensor.device());
}

void check_operator(const c10::OperatorHandle& op, const Stack& arguments) {
  if (op.hasTag(at::Tag::data_dependent_output) ||
      (op.hasTag(at::Tag::dynamic_output_shape) && !is_one_of(op, {"aten::index"}))) {
    wait_for_device(op.schema().name());
  }
  if (is_one_of(op, {"aten::_fused_adam_", "aten::_fused_adamw_", "aten::_fused_sgd_"})) {
    TORCH_CHECK(at::native::check_fast_path_restrictions(
                    {arguments[0].toTensorVector(), arguments[1].toTensorVector()}),
                "params and grads must have same dtype, device, and layout");
  }
}

void run_on_host(const c10::OperatorHandle& op, Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  check_operator(op, arguments);
  Stack call = arguments;
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (std::size_t index = 0; const c10::Argument& argument : schema.arguments()) {
    c10::IValue& value = call[index++];
    if (value.isDevice()) {
      value = c10::Device(c10::kCPU);
    }
    change_tensors(value, [&](const at::Tensor& tensor) {
      check_argument(op, argument, tensor);
      return argument.alias_info() == nullptr
                 ? on_host(tensor)
                 : written.emplace_back(tensor, on_host(tensor)).second;
    });
  }
  launch(op, call);
  for (const auto& [tensor, host] : written) {
    follow(tensor, host);
  }
  for (c10::IValue& result : call) {
    change_tensors(result, [&](const at::Tensor& host) {
      const auto same = std::ranges::find_if(
          written, [&](const auto& pair) { return pair.second.is_same(host); });
      return same == written.end() ? on_device(host) : same->first;
    });
    stack->push_back(result);
  }
}

/// For views, whose kernels touch no memory.
void run_as_it_is(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool non_blocking) {
  if (target.is_cpu() && non_blocking) {
    log(c10::str("copy to the host: ", source.nbytes(), " bytes"));
    target.fill_(target.is_floating_point() ? NAN : 1);
    when_waited_for([target, values = on_host(source).clone()] { target.copy_(values); });
    return target;
  }
  if (source.device() != target.device() && !non_blocking) {
    wait_for_device(c10::str("copy of ", source.nbytes(), " bytes to ", target.device().type()));
  }
  static const auto copy = c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
  Stack stack = {on_host(target), on_host(source), false};
  launch(copy, stack);
  return target;
}

}  // namespace

void change_tensors(c10::IValue& value,
                    const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor() && value.toTensor().defined()) {
    value = change(value.toTensor());
  } else if (value.isList()) {
    const c10::List<c10::IValue> list = value.toList().copy();
    for (std::size_t index = 0; index < list.size(); ++index) {
      c10::IValue element = list.get(index);
      change_tensors(element, change);
      list.set(index, element);
    }
    value = list;
  }
}

void register_operators() {
  using torch::CppFunction;
  static torch::Library library = host::aten_overrides(c10::DispatchKey::PrivateUse1);
  library.impl("_copy_from", &copy_from);
  // The copy resolves these two by itself. Otherwise, they would be resolved by another copy.
  static torch::Library lazy_views = host::aten_overrides();
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
    lazy_views.impl("_copy_from", torch::dispatch(key, CppFunction::makeFallthrough()));
  }
  // Module::to asks this before it puts a parameter's data on another device.
  library.impl("_has_compatible_shallow_copy_type",
               [](const at::Tensor& /*target*/, const at::Tensor& /*source*/) { return true; });
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (!op || !name.name.starts_with("aten::") ||
        !(op->hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
          is_one_of(*op, {"aten::convolution", "aten::convolution_backward"}))) {
      continue;
    }
    const auto& results = op->schema().returns();
    const bool is_view = is_one_of(*op, {"aten::set_"}) ||
                         (!results.empty() && results.front().alias_info() != nullptr &&
                          !results.front().alias_info()->isWrite());
    library.impl(toString(name).c_str(), is_view
                                             ? CppFunction::makeFromBoxedFunction<&run_as_it_is>()
                                             : CppFunction::makeFromBoxedFunction<&run_on_host>());
  }
}

}  // namespace trainer::simulated

#include "plugins/runtime/cpu_kernels/fused.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace trainer::cpu_kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::jit::Stack;

Arguments arguments_of(const c10::OperatorHandle& op, const Stack& stack) {
  return torch::jit::last(stack, op.schema().arguments().size());
}

void give_results(const c10::OperatorHandle& op, Stack& stack, const Tensors& results) {
  torch::jit::drop(stack, op.schema().arguments().size());
  stack.emplace_back(results);
}

/// A call without its tensors, which autograd keeps itself.
struct FusedCall : torch::CustomClassHolder {
  FusedCall(const FusedOperator& fused, Arguments given) : fused(fused), others(given.vec()) {
    std::ranges::replace_if(others, &c10::IValue::isTensor, at::Tensor());
  }

  /// Takes the tensors from the front of the list.
  Stack arguments_from(at::TensorList& tensors) const {
    Stack arguments = others;
    for (c10::IValue& argument : arguments) {
      if (argument.isTensor()) {
        argument = tensors.front();
        tensors = tensors.slice(1);
      }
    }
    return arguments;
  }

  FusedOperator fused;
  Stack others;
};

/// Gradients that have a graph of their own.
Tensors differentiate_reference(const FusedOperator& fused, Stack arguments,
                                const at::Tensor& gradient) {
  Tensors inputs;
  for (std::size_t index = 0; index < fused.differentiable; ++index) {
    const at::Tensor given = arguments[index].toTensor();
    // An alias keeps apart the shares of arguments that depend on each other.
    arguments[index] = inputs.emplace_back(given.requires_grad() ? given.alias()
                                                                 : given.detach().requires_grad_());
  }
  return torch::autograd::grad({fused.reference(arguments)}, inputs, {gradient},
                               /*retain_graph=*/true, /*create_graph=*/true);
}

struct FusedFunction : torch::autograd::Function<FusedFunction> {
  static at::Tensor forward(AutogradContext* context, const c10::OperatorHandle& op,
                            const c10::intrusive_ptr<FusedCall>& call, at::TensorList tensors) {
    Tensors saved = tensors.vec();
    Stack stack = call->arguments_from(tensors);
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    op.callBoxed(stack);
    const Tensors results = stack.back().toTensorVector();
    if (call->fused.is_linear) {
      saved.front() = at::zeros({}, saved.front().options()).expand(saved.front().sizes());
    }
    saved.insert(saved.end(), results.begin() + 1, results.end());
    context->save_for_backward(saved);
    context->saved_data["call"] = c10::IValue::make_capsule(call);
    return results.front();
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const auto call =
        c10::static_intrusive_pointer_cast<FusedCall>(context->saved_data["call"].toCapsule());
    const Tensors saved = context->get_saved_variables();
    at::TensorList kept = saved;
    const Stack arguments = call->arguments_from(kept);
    Tensors results = at::GradMode::is_enabled()
                          ? differentiate_reference(call->fused, arguments, gradients.front())
                          : call->fused.backward(arguments, kept, gradients.front());
    results.resize(saved.size() - kept.size());
    // Those of `op` and `call`.
    results.insert(results.begin(), 2, at::Tensor());
    return results;
  }
};

struct FusedKernel : c10::OperatorKernel {
  explicit FusedKernel(const FusedOperator& fused) : fused(fused) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    const c10::impl::ExcludeDispatchKeyGuard no_casts(c10::DispatchKey::AutocastCPU);
    const Arguments arguments = arguments_of(op, *stack);
    give_results(op, *stack, fused.serves(arguments) ? fused.forward(arguments) : Tensors());
  }

  FusedOperator fused;
};

struct FusedAutogradKernel : c10::OperatorKernel {
  explicit FusedAutogradKernel(const FusedOperator& fused) : fused(fused) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    const Arguments arguments = arguments_of(op, *stack);
    Tensors tensors;
    bool needs_graph = false;
    bool can_differentiate = true;
    for (const c10::IValue& argument : arguments) {
      if (argument.isTensor()) {
        const at::Tensor& tensor = tensors.emplace_back(argument.toTensor());
        const bool wanted = at::GradMode::is_enabled() && tensor.requires_grad();
        needs_graph = needs_graph || wanted;
        can_differentiate = can_differentiate && !tensor._fw_grad(/*level=*/0).defined() &&
                            (!wanted || tensors.size() <= fused.differentiable);
      }
    }
    // Without the first one's gradient, LibTorch's operators keep fewer of the arguments, and a
    // model may then write to the others.
    const bool keeps_more = needs_graph && !tensors.front().requires_grad();
    if (!can_differentiate || keeps_more || !fused.serves(arguments)) {
      give_results(op, *stack, {});
    } else if (needs_graph) {
      give_results(op, *stack,
                   {FusedFunction::apply(op, c10::make_intrusive<FusedCall>(fused, arguments),
                                         at::TensorList(tensors))});
    } else {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      op.callBoxed(stack);
    }
  }

  FusedOperator fused;
};

}  // namespace

void FusedOperator::add_to(torch::Library& library) const {
  const std::string name(schema, std::string_view(schema).find('('));
  library.def(schema);
  library.impl(name.c_str(),
               torch::dispatch(c10::DispatchKey::CPU, torch::CppFunction::makeFromBoxedFunctor(
                                                          std::make_unique<FusedKernel>(*this))));
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::AutogradCPU,
                                             torch::CppFunction::makeFromBoxedFunctor(
                                                 std::make_unique<FusedAutogradKernel>(*this))));
}

}  // namespace trainer::cpu_kernels

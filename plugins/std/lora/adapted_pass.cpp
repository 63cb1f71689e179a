#include "adapted_pass.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>
#include <torch/torch.h>

#include <span>

#include "../../common/fused.h"
#include "../widened.h"

namespace standard {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// It ranks above autocast and autograd, and LibTorch uses it only in its own tests.
constexpr auto kAdapterKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

Tensor product_in_type_of(const Tensor& input, const Tensor& matrix) {
  const Tensor result = common::fused("trainer::widening_product", {input, matrix});
  return result.defined() ? result : input.matmul(matrix.to(input.dtype()));
}

/// A product with a frozen matrix of another type, which keeps no cast copy for the backward pass.
struct CastingProduct : torch::autograd::Function<CastingProduct> {
  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& matrix) {
    context->save_for_backward({matrix});
    return product_in_type_of(input, matrix);
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const Tensor matrix = context->get_saved_variables().front();
    return {product_in_type_of(gradients[0], matrix.t()), Tensor()};
  }
};

class Interceptor {
 public:
  explicit Interceptor(const AdaptedPass& pass) : pass_(&pass) {
    for (const FrozenWeight& frozen : *pass.weights) {
      by_address_[frozen.weight.const_data_ptr()] = &frozen;
    }
  }

  void call(const c10::OperatorHandle& op, torch::jit::Stack& stack) const {
    const std::size_t count = op.schema().arguments().size();
    const auto arguments = std::span(stack).last(count);
    const std::string& name = op.schema().name();
    if (std::ranges::none_of(arguments, [&](auto& value) { return involves(value); }) ||
        only_turns(name, arguments)) {
      op.callBoxed(stack);
    } else if (Tensor result = as_product(name, arguments); result.defined()) {
      torch::jit::drop(stack, count);
      stack.emplace_back(std::move(result));
    } else if (name == "aten::embedding") {
      if (const FrozenWeight* table = find(arguments[0]);
          table != nullptr && table->has_adapter()) {
        report(*table, AdaptedPass::Use::kEmbedding);
        arguments[0] = substitute(arguments[0]);
      }
      op.callBoxed(stack);
      stack.back() = widened(stack.back().toTensor());
    } else {
      TORCH_CHECK(!op.schema().is_mutable() || !involves(arguments[0]), name,
                  " writes to a weight that std.LoRA has frozen");
      std::ranges::for_each(arguments, [&](c10::IValue& value) { value = substitute(value); });
      op.callBoxed(stack);
    }
  }

 private:
  /// The weight that a value is, or is the transpose of. No other views of one are made.
  const FrozenWeight* find(const c10::IValue& value) const {
    if (!value.isTensor() || !value.toTensor().has_storage()) {
      return nullptr;
    }
    const auto found = by_address_.find(value.toTensor().const_data_ptr());
    return found != by_address_.end() && found->second->weight.numel() == value.toTensor().numel()
               ? found->second
               : nullptr;
  }

  bool involves(const c10::IValue& value) const {
    return value.isList()
               ? std::ranges::any_of(value.toListRef(), [&](auto& item) { return involves(item); })
               : find(value) != nullptr;
  }

  static bool is_as_stored(const Tensor& view, const FrozenWeight& frozen) {
    return view.sizes() == frozen.weight.sizes() && view.strides() == frozen.weight.strides();
  }

  static bool only_turns(const std::string& name, std::span<c10::IValue> arguments) {
    return name == "aten::size" || name == "aten::sym_size" ||
           ((name == "aten::t" || name == "aten::transpose" || name == "aten::permute" ||
             name == "aten::numpy_T" || name == "aten::mT") &&
            arguments[0].toTensor().dim() == 2);
  }

  c10::IValue substitute(const c10::IValue& value) const {
    if (value.isList() && involves(value)) {
      const c10::impl::GenericList list(value.toList().elementType());
      for (const c10::IValue& item : value.toListRef()) {
        list.push_back(substitute(item));
      }
      return list;
    }
    const FrozenWeight* frozen = find(value);
    if (frozen == nullptr) {
      return value;
    }
    report(*frozen, AdaptedPass::Use::kMerged);
    const Tensor merged = frozen->merged(pass_->scale);
    return is_as_stored(value.toTensor(), *frozen) ? merged : merged.t();
  }

  /// The operators that linear layers come down to. The result is undefined for any other call.
  Tensor as_product(const std::string& name, std::span<c10::IValue> arguments) const {
    const auto multiply = [&](std::size_t input, std::size_t matrix, const c10::IValue& bias) {
      const FrozenWeight* frozen = find(arguments[matrix]);
      if (frozen == nullptr || frozen->weight.dim() != 2 || involves(arguments[input]) ||
          involves(bias)) {
        return Tensor();
      }
      const Tensor& given = arguments[matrix].toTensor();
      return product(arguments[input].toTensor(), name == "aten::linear" ? given.t() : given,
                     bias.isTensor() ? bias.toTensor() : Tensor(), *frozen);
    };
    if (name == "aten::linear" && arguments.size() == 3) {
      return multiply(0, 1, arguments[2]);
    }
    if ((name == "aten::matmul" || name == "aten::mm") && arguments.size() == 2) {
      return multiply(0, 1, {});
    }
    if (name == "aten::addmm" && arguments.size() == 5 && arguments[3].toScalar().equal(1) &&
        arguments[4].toScalar().equal(1)) {
      return multiply(1, 2, arguments[0]);
    }
    return {};
  }

  /// `matrix` is [inputs, outputs].
  Tensor product(const Tensor& input, const Tensor& matrix, const Tensor& bias,
                 const FrozenWeight& frozen) const {
    const at::DeviceType device = input.device().type();
    const Tensor cast =
        at::autocast::is_autocast_enabled(device) && input.scalar_type() != at::kDouble
            ? input.to(at::autocast::get_autocast_dtype(device))
            : input;
    Tensor output =
        matrix.dtype() == cast.dtype() ? cast.matmul(matrix) : CastingProduct::apply(cast, matrix);
    if (bias.defined()) {
      output = output + bias.to(output.dtype());
    }
    if (!frozen.has_adapter()) {
      return output;
    }
    const bool is_turned = is_as_stored(matrix, frozen) != frozen.is_transposed;
    report(frozen, is_turned ? AdaptedPass::Use::kTransposedProduct : AdaptedPass::Use::kProduct);
    const Tensor inner = at::dropout(cast, pass_->dropout, /*train=*/true)
                             .matmul(is_turned ? frozen.up : frozen.down.t());
    return output + (inner * pass_->scale).matmul(is_turned ? frozen.down : frozen.up.t());
  }

  void report(const FrozenWeight& frozen, AdaptedPass::Use use) const {
    if (pass_->on_use && frozen.has_adapter()) {
      pass_->on_use(frozen, use);
    }
  }

  const AdaptedPass* pass_;
  std::unordered_map<const void*, const FrozenWeight*> by_address_;
};

/// That of the forward pass on this thread. An operator's kernel has no other way to get it.
thread_local const Interceptor* interceptor = nullptr;

void intercept(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_once(kAdapterKey);
  interceptor == nullptr ? op.callBoxed(stack) : interceptor->call(op, *stack);
}

}  // namespace

Tensor FrozenWeight::merged(double scale) const {
  if (!has_adapter()) {
    return widened(weight);
  }
  const Tensor change = up.flatten(1).mm(down.flatten(1));
  return widened(weight).add(is_transposed ? change.t() : change.view(weight.sizes()), scale);
}

void AdaptedPass::run(const std::function<void()>& forward) const {
  static const torch::Library kernels = [] {
    torch::Library library(torch::Library::IMPL, "_", kAdapterKey, "std.LoRA", 0);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return library;
  }();
  const Interceptor own(*this);
  const auto restore =
      c10::make_scope_exit([outer = std::exchange(interceptor, &own)] { interceptor = outer; });
  const c10::impl::IncludeDispatchKeyGuard mode(kAdapterKey);
  forward();
}

}  // namespace standard

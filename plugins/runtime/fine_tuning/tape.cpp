#include "plugins/runtime/fine_tuning/tape.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include <ranges>

namespace trainer::fine_tuning {
namespace {

/// A copy of `values`, in which `change` has been given each tensor and its place.
std::vector<c10::IValue> with_tensors(
    c10::ArrayRef<c10::IValue> values,
    const std::function<at::Tensor(std::size_t, const at::Tensor&)>& change) {
  std::size_t place = 0;
  const auto changed = [&](const c10::IValue& value) {
    return value.isTensor() ? c10::IValue(change(place++, value.toTensor())) : value;
  };
  std::vector<c10::IValue> result;
  for (const c10::IValue& value : values) {
    if (value.isList()) {
      const c10::impl::GenericList list(value.toList().elementType());
      for (const c10::IValue& item : value.toListRef()) {
        list.push_back(changed(item));
      }
      result.emplace_back(list);
    } else {
      result.push_back(changed(value));
    }
  }
  return result;
}

at::Tensor swap_state(at::Generator generator, const at::Tensor& state) {
  const std::scoped_lock lock(generator.mutex());
  at::Tensor before = generator.get_state();
  generator.set_state(state);
  return before;
}

bool is_missing(const Version& version) {
  return version.wanted > 0 && !version.kept && !version.recomputed;
}

class Replay {
 public:
  /// Going backwards finds the calls that are needed, and how often each Version is read.
  explicit Replay(const std::vector<Call>& calls) {
    const auto is_needed = [&](const auto& entry) {
      return is_missing(*entry.second) || reads_left_.contains(entry.second.get());
    };
    for (const Call& call : calls | std::views::reverse) {
      if (std::ranges::any_of(call.results, is_needed) ||
          std::ranges::any_of(call.written, is_needed)) {
        needed_.push_back(&call);
        for (const auto& [place, input] : call.inputs) {
          if (input.version && !input.version->kept) {
            ++reads_left_[input.version.get()];
          }
        }
      }
    }
  }

  void run() {
    for (const Call* call : needed_ | std::views::reverse) {
      const c10::impl::ForceDispatchKeyGuard keys(call->thread_keys);
      const at::AutoGradMode grad_mode(call->grad_mode);
      repeat(*call);
    }
  }

 private:
  /// A call that writes gets a copy, unless nothing else needs the old values.
  at::Tensor input_for(const TensorRef& input, bool is_written) {
    if (!input.version) {
      return at::empty_strided(input.sizes, input.strides, input.options);
    }
    const Version& version = *input.version;
    if (version.kept) {
      return input.on(is_written ? copy_of(version.kept) : version.kept);
    }
    const c10::Storage storage = computed_.at(&version);
    const bool is_last = --reads_left_.at(&version) == 0;
    if (is_last) {
      computed_.erase(&version);
    }
    return input.on(is_written && (!is_last || version.wanted > 0) ? copy_of(storage) : storage);
  }

  void repeat(const Call& call) {
    std::map<std::size_t, at::Tensor> inputs;
    // Several arguments of an operator on lists can be parts of one storage.
    std::map<const Version*, c10::Storage> targets;
    for (const auto& [place, input] : call.inputs) {
      at::Tensor& tensor = inputs[place] = input_for(input, call.written.contains(place));
      if (call.written.contains(place)) {
        tensor =
            input.on(targets.emplace(call.written.at(place).get(), tensor.storage()).first->second);
      }
    }
    std::vector<c10::IValue> stack =
        with_tensors(call.arguments, [&](std::size_t place, const at::Tensor& constant) {
          return inputs.contains(place) ? inputs[place] : constant;
        });
    auto generators = call.generators;
    const auto swap_states = [&] {
      for (auto& [generator, state] : generators) {
        state = swap_state(generator, state);
      }
    };
    swap_states();
    const auto restore = c10::make_scope_exit([&] { swap_states(); });
    call.op.redispatchBoxed(call.keys, &stack);
    const auto results = tensors_in(stack);
    for (const auto& [place, version] : call.results) {
      store(call, *version, results.at(place).second);
    }
    for (const auto& [place, version] : call.written) {
      store(call, *version, inputs.at(place));
    }
  }

  void store(const Call& call, Version& version, const at::Tensor& tensor) {
    TORCH_CHECK(tensor.storage().nbytes() == version.bytes, call.op.operator_name(),
                " gave a result of another size when it was repeated\nturn "
                "trainer.train.recompute_activations off");
    if (is_missing(version)) {
      version.recomputed = tensor.storage();
    }
    if (reads_left_.contains(&version)) {
      computed_[&version] = tensor.storage();
    }
  }

  std::vector<const Call*> needed_;
  std::unordered_map<const Version*, int> reads_left_;
  std::unordered_map<const Version*, c10::Storage> computed_;
};

}  // namespace

TensorRef::TensorRef(const at::Tensor& tensor, std::shared_ptr<Version> version)
    : version(std::move(version)),
      options(tensor.options()),
      sizes(tensor.sizes()),
      strides(tensor.strides()),
      offset(tensor.storage_offset()) {}

at::Tensor TensorRef::on(const c10::Storage& storage) const {
  return at::empty({0}, options).set_(storage, offset, sizes, strides);
}

bool is_plain(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !tensor.is_quantized() && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && !tensor.is_meta() &&
         !tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

c10::Storage copy_of(const c10::Storage& storage) {
  const auto options = at::TensorOptions(storage.device()).dtype(at::kByte);
  const auto bytes = static_cast<std::int64_t>(storage.nbytes());
  return at::empty({0}, options).set_(storage, 0, {bytes}, {1}).clone().storage();
}

std::vector<std::pair<std::size_t, at::Tensor>> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<std::pair<std::size_t, at::Tensor>> tensors;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const c10::IValue& value = values[index];
    for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (item.isTensor()) {
        tensors.emplace_back(index, item.toTensor());
      }
    }
  }
  return tensors;
}

void Call::keep_arguments(c10::ArrayRef<c10::IValue> values) {
  arguments = with_tensors(values, [&](std::size_t place, const at::Tensor& tensor) {
    return inputs.contains(place) ? at::Tensor() : tensor;
  });
}

void Segment::replay() const { Replay(calls).run(); }

}  // namespace trainer::fine_tuning

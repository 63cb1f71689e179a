#include "plugins/runtime/fine_tuning/recorder.h"

#include <ATen/Context.h>

namespace trainer::fine_tuning {
namespace {

/// A segment ends where that frees this many times the memory that has to be kept in exchange.
constexpr std::size_t kLeastGain = 8;

bool has_name(const c10::FunctionSchema& schema, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return schema.name().starts_with(start); });
}

/// BatchNorm and the collectives write without saying so in their schemas.
bool writes_to(const c10::FunctionSchema& schema, std::size_t index) {
  const c10::Argument& argument = schema.arguments()[index];
  return (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) ||
         argument.name().starts_with("running_") || has_name(schema, {"c10d::"});
}

/// Whether the call sets all of its first argument's memory, whatever that held.
bool overwrites(const c10::FunctionSchema& schema, const at::Tensor& self) {
  return has_name(schema, {"aten::bernoulli_", "aten::copy_", "aten::fill_", "aten::normal_",
                           "aten::uniform_", "aten::zero_"}) &&
         schema.name() != "aten::fill_diagonal_" && self.is_non_overlapping_and_dense() &&
         self.nbytes() == self.storage().nbytes();
}

/// C++ code often fills a new tensor through a pointer, which no tape can see. And cuDNN's RNNs
/// keep their random state to themselves.
bool can_repeat(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  return has_name(op.schema(), {"aten::", "trainer::"}) &&
         !has_name(op.schema(), {"aten::empty", "aten::zeros", "aten::ones", "aten::full",
                                 "aten::new_", "aten::_cudnn_rnn", "aten::miopen_rnn"}) &&
         std::ranges::none_of(arguments, &c10::IValue::isGenerator) &&
         std::ranges::all_of(tensors_in(arguments), [](const auto& entry) {
           const at::Tensor& tensor = entry.second;
           return !tensor.defined() || is_plain(tensor) ||
                  tensor.unsafeGetTensorImpl()->is_wrapped_number();
         });
}

}  // namespace

void Recorder::run(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  if (op.hasTag(at::Tag::inplace_view)) {
    op.redispatchBoxed(keys, &stack);
    return;
  }
  const auto arguments = torch::jit::last(stack, schema.arguments().size()).vec();
  const auto inputs = tensors_in(arguments);
  const bool repeats = can_repeat(op, arguments);
  end_segment_if_worthwhile();
  Call call{.op = op, .keys = keys};
  if (repeats && op.hasTag(at::Tag::nondeterministic_seeded)) {
    save_generators(call);
  }
  for (std::size_t place = 0; const auto& [index, tensor] : inputs) {
    if (tensor.defined() && tensor.has_storage() && writes_to(schema, index)) {
      call.written[place] = nullptr;
    }
    ++place;
  }
  const bool writes = !call.written.empty();
  if (repeats && writes) {
    read_inputs(call, inputs);
  }
  for (const auto& entry : call.written) {
    forget(inputs[entry.first].second.storage());
  }
  op.redispatchBoxed(keys, &stack);
  if (!repeats) {
    return;
  }
  add_versions(call, inputs, tensors_in(torch::jit::last(stack, schema.returns().size())));
  // A view, or a number such as item() gives, leaves nothing to record.
  if (writes || !call.results.empty()) {
    if (!writes) {
      read_inputs(call, inputs);
    }
    call.keep_arguments(arguments);
    segment_->calls.push_back(std::move(call));
  }
}

TensorRef Recorder::want(const at::Tensor& tensor) {
  TensorRef saved(tensor, read(tensor.storage()));
  if (saved.version->wanted++ == 0 && !saved.version->kept) {
    dropped_bytes_ += saved.version->bytes;
  }
  return saved;
}

const Recorder::Known& Recorder::track(const c10::Storage& storage, int segment) {
  const auto version = std::make_shared<Version>(segment, storage.nbytes());
  return known_
      .insert_or_assign(storage.unsafeGetStorageImpl(),
                        Known{.storage = storage.getWeakStorageImpl(), .version = version})
      .first->second;
}

std::shared_ptr<Version> Recorder::read(const c10::Storage& storage) {
  const auto found = known_.find(storage.unsafeGetStorageImpl());
  const bool is_known = found != known_.end() && found->second.version->bytes == storage.nbytes();
  std::shared_ptr<Version> version = (is_known ? found->second : track(storage, -1)).version;
  if (version->segment != number_ && !version->kept) {
    version->kept = storage;
    kept_bytes_ += version->segment < 0 ? 0 : version->bytes;
  }
  return version;
}

void Recorder::read_inputs(Call& call, const Tensors& inputs) {
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    if (const at::Tensor& tensor = inputs[place].second; is_plain(tensor)) {
      const bool is_blank =
          place == 0 && call.written.contains(0) && overwrites(call.op.schema(), tensor);
      call.inputs.emplace(place, TensorRef(tensor, is_blank ? nullptr : read(tensor.storage())));
    }
  }
}

/// Before a write. Those who read the old values get a copy of them.
void Recorder::forget(const c10::Storage& storage) {
  if (const auto entry = known_.extract(storage.unsafeGetStorageImpl())) {
    const std::shared_ptr<Version>& version = entry.mapped().version;
    if (version->kept && version.use_count() > 1) {
      version->kept = copy_of(storage);
    }
    std::erase_if(made_, [&](const Known& made) { return made.version == version; });
  }
}

void Recorder::add_versions(Call& call, const Tensors& inputs, const Tensors& results) {
  const auto make = [&](const c10::Storage& storage) {
    const auto found = known_.find(storage.unsafeGetStorageImpl());
    return found != known_.end() ? found->second.version
                                 : made_.emplace_back(track(storage, number_)).version;
  };
  for (auto& [place, version] : call.written) {
    version = make(inputs[place].second.storage());
  }
  for (std::size_t place = 0; place < results.size(); ++place) {
    const at::Tensor& result = results[place].second;
    if (is_plain(result) && std::ranges::none_of(inputs, [&](const auto& input) {
          return input.second.defined() && input.second.storage().is_alias_of(result.storage());
        })) {
      call.results[place] = make(result.storage());
    }
  }
}

void Recorder::save_generators(Call& call) const {
  for (const c10::Device device : {c10::Device(c10::kCPU), device_}) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    if (call.generators.empty() || !device.is_cpu()) {
      const std::scoped_lock lock(generator.mutex());
      call.generators.emplace_back(generator, generator.get_state());
    }
  }
}

/// Segments end at the model's narrow places, where little is alive. They also grow with what is
/// kept, so that the memory of a deep model goes with the square root of its depth.
void Recorder::end_segment_if_worthwhile() {
  std::erase_if(made_, [](const Known& made) { return made.storage.expired(); });
  std::size_t alive = 0;
  for (const Known& made : made_) {
    alive += made.version->bytes;
  }
  if (dropped_bytes_ > std::max(kLeastGain * alive, kept_bytes_ / 2)) {
    segment_ = std::make_shared<Segment>();
    ++number_;
    made_.clear();
    dropped_bytes_ = 0;
  }
}

}  // namespace trainer::fine_tuning

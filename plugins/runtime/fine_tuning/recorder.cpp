// Records a forward pass on a tape, and has autograd save references to the tape for its tensors.

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/saved_variable_hooks.h>

#include "plugins/runtime/fine_tuning/features.h"
#include "plugins/runtime/fine_tuning/tape.h"
#include "sdk/host/operator_override.h"

namespace trainer::fine_tuning {
namespace {

/// It ranks below autograd, and only torch.func uses it, which has no C++ interface.
constexpr auto kTapeKey = c10::DispatchKey::FuncTorchDynamicLayerBackMode;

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
  return has_name(op.schema(), {"aten::"}) &&
         !has_name(op.schema(), {"aten::empty", "aten::zeros", "aten::ones", "aten::full",
                                 "aten::new_", "aten::_cudnn_rnn", "aten::miopen_rnn"}) &&
         std::ranges::none_of(arguments, &c10::IValue::isGenerator) &&
         std::ranges::all_of(tensors_in(arguments), [](const auto& entry) {
           const at::Tensor& tensor = entry.second;
           return !tensor.defined() || is_plain(tensor) ||
                  tensor.unsafeGetTensorImpl()->is_wrapped_number();
         });
}

class Recorder {
 public:
  Recorder(c10::Device device, bool verifies) : device_(device), verifies_(verifies) {}

  bool verifies() const { return verifies_; }
  const std::shared_ptr<Segment>& segment() const { return segment_; }

  void run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack) {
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

  /// For a tensor that autograd saves.
  TensorRef want(const at::Tensor& tensor) {
    TensorRef saved(tensor, read(tensor.storage()));
    if (saved.version->wanted++ == 0 && !saved.version->kept) {
      dropped_bytes_ += saved.version->bytes;
    }
    return saved;
  }

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Known {
    /// It does not hold the memory, but keeps another storage from getting the same address.
    WeakStorage storage;
    std::shared_ptr<Version> version;
  };
  using Tensors = std::vector<std::pair<std::size_t, at::Tensor>>;

  const Known& track(const c10::Storage& storage, int segment) {
    const auto version = std::make_shared<Version>(segment, storage.nbytes());
    return known_
        .insert_or_assign(storage.unsafeGetStorageImpl(),
                          Known{storage.getWeakStorageImpl(), version})
        .first->second;
  }

  std::shared_ptr<Version> read(const c10::Storage& storage) {
    const auto found = known_.find(storage.unsafeGetStorageImpl());
    const bool is_known = found != known_.end() && found->second.version->bytes == storage.nbytes();
    std::shared_ptr<Version> version = (is_known ? found->second : track(storage, -1)).version;
    if (version->segment != number_ && !version->kept) {
      version->kept = storage;
      kept_bytes_ += version->segment < 0 ? 0 : version->bytes;
    }
    return version;
  }

  void read_inputs(Call& call, const Tensors& inputs) {
    for (std::size_t place = 0; place < inputs.size(); ++place) {
      if (const at::Tensor& tensor = inputs[place].second; is_plain(tensor)) {
        const bool is_blank =
            place == 0 && call.written.contains(0) && overwrites(call.op.schema(), tensor);
        call.inputs.emplace(place, TensorRef(tensor, is_blank ? nullptr : read(tensor.storage())));
      }
    }
  }

  /// Before a write. Those who read the old values get a copy of them.
  void forget(const c10::Storage& storage) {
    if (const auto entry = known_.extract(storage.unsafeGetStorageImpl())) {
      const std::shared_ptr<Version>& version = entry.mapped().version;
      if (version->kept && version.use_count() > 1) {
        version->kept = copy_of(storage);
      }
      std::erase_if(made_, [&](const Known& made) { return made.version == version; });
    }
  }

  void add_versions(Call& call, const Tensors& inputs, const Tensors& results) {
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

  void save_generators(Call& call) const {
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
  void end_segment_if_worthwhile() {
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

  c10::Device device_;
  bool verifies_;
  std::unordered_map<const c10::StorageImpl*, Known> known_;
  std::size_t kept_bytes_ = 0;
  // These are of the current segment.
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
  int number_ = 0;
  std::vector<Known> made_;
  std::size_t dropped_bytes_ = 0;
};

/// That of the forward pass on this thread. An operator's kernel has no other way to get it.
thread_local Recorder* recorder = nullptr;

/// Bytes are workspaces, and single numbers may be unused seeds. Parts of those are never set.
at::Tensor checksum_of(const at::Tensor& tensor) {
  const at::NoGradGuard no_grad;
  if (tensor.scalar_type() == at::kByte || tensor.numel() <= 2) {
    return {};
  }
  const bool is_wide = tensor.is_complex() || tensor.scalar_type() == at::kDouble;
  return at::linalg_vector_norm(is_wide ? tensor : tensor.to(at::kFloat), 1);
}

class SavedOnTape : public torch::autograd::SavedVariableHooks {
 public:
  SavedOnTape() = default;
  SavedOnTape(const SavedOnTape&) = delete;
  SavedOnTape& operator=(const SavedOnTape&) = delete;
  ~SavedOnTape() override {
    if (saved_ && --saved_->version->wanted == 0) {
      saved_->version->recomputed = {};
    }
  }

  void call_pack_hook(const at::Tensor& tensor) override {
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kTapeKey);
    if (!is_plain(tensor)) {
      whole_ = tensor.tensor_data();
      return;
    }
    if (!saved_.emplace(recorder->want(tensor)).version->kept) {
      segment_ = recorder->segment();
      checksum_ = recorder->verifies() ? checksum_of(tensor) : at::Tensor();
    }
  }

  at::Tensor call_unpack_hook() override {
    if (!saved_) {
      return whole_;
    }
    const c10::impl::ExcludeDispatchKeyGuard unrecorded(kTapeKey);
    const Version& version = *saved_->version;
    if (!version.kept && !version.recomputed) {
      segment_->replay();
    }
    at::Tensor tensor = saved_->on(version.kept ? version.kept : version.recomputed);
    // A GPU may add in another order.
    TORCH_CHECK(
        !checksum_.defined() || checksum_of(tensor).allclose(checksum_, tensor.is_cpu() ? 0 : 1e-4,
                                                             0, /*equal_nan=*/true),
        "an activation came out differently when it was recomputed, as happens if a model "
        "writes to a tensor through a pointer\nturn trainer.train.recompute_activations off");
    return tensor;
  }

 private:
  std::optional<TensorRef> saved_;
  std::shared_ptr<Segment> segment_;
  at::Tensor checksum_;
  at::Tensor whole_;
};

/// Without Python, an engine of one's own is the only way to hook all saved tensors.
class HookingEngine : public torch::autograd::Engine {
 public:
  std::unique_ptr<torch::autograd::SavedVariableHooks> get_default_saved_variable_hooks() override {
    return recorder == nullptr ? nullptr : std::make_unique<SavedOnTape>();
  }
};

void record(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_once(kTapeKey);
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTapeKey);
  recorder == nullptr ? op.redispatchBoxed(keys, stack) : recorder->run(op, keys, *stack);
}

/// The key has a fallback already, so each operator gets the kernel by itself.
std::vector<c10::RegistrationHandleRAII> install_tape() {
  torch::autograd::set_default_engine_stub([]() -> torch::autograd::Engine& {
    static auto* const engine = new HookingEngine;
    return *engine;
  });
  const host::QuietOverrides quiet;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::vector<c10::RegistrationHandleRAII> kernels;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    kernels.push_back(dispatcher.registerImpl(name, kTapeKey,
                                              c10::KernelFunction::makeFromBoxedFunction<&record>(),
                                              std::nullopt, nullptr, "trainer"));
  }
  return kernels;
}

}  // namespace

host::ForwardMode recompute_activations(c10::Device device) {
  static const auto kernels = install_tape();
  return [device, is_first = true](const std::function<void()>& pass) mutable {
    Recorder own(device, /*verifies=*/std::exchange(is_first, false));
    const auto restore =
        c10::make_scope_exit([outer = std::exchange(recorder, &own)] { recorder = outer; });
    const c10::impl::IncludeDispatchKeyGuard mode(kTapeKey);
    pass();
  };
}

}  // namespace trainer::fine_tuning

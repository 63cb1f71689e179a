// Shows a Recorder every operator, and has autograd save references to its tape in place of
// tensors.

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/saved_variable_hooks.h>

#include "plugins/runtime/fine_tuning/features.h"
#include "plugins/runtime/fine_tuning/recorder.h"
#include "sdk/host/operator_override.h"

namespace trainer::fine_tuning {
namespace {

/// It ranks below autograd, and only torch.func uses it, which has no C++ interface.
constexpr auto kTapeKey = c10::DispatchKey::FuncTorchDynamicLayerBackMode;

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

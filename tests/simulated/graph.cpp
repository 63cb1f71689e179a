// Like a CUDA graph, a simulated one freezes its operators' numbers and addresses, changes no
// memory while it is captured, and draws new random numbers in each replay.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

using torch::jit::Stack;

std::vector<at::Tensor> tensors_in(Stack stack) {
  std::vector<at::Tensor> tensors;
  for (c10::IValue& value : stack) {
    change_tensors(value, [&](const at::Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

void swap_generators() {
  at::Generator on_cpu = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = on_cpu.get_state();
  on_cpu.set_state(generator().get_state());
  generator().set_state(state);
}

void run_kernel(const c10::OperatorHandle& op, Stack& stack) {
  const bool is_random = op.hasTag(at::Tag::nondeterministic_seeded);
  if (is_random) {
    swap_generators();
  }
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  } catch (const c10::IndexError&) {
    fail_assertion();
  }
  if (is_random) {
    swap_generators();
  }
}

class SimulatedGraph;
SimulatedGraph* capturing = nullptr;

class SimulatedGraph : public cuda::Graph {
 public:
  // The operators do run, since that gives their results' shapes, and are then undone.
  void capture(const std::function<void()>& work) override {
    const at::Tensor random_state = generator().get_state();
    capturing = this;
    const auto undo = c10::make_scope_exit([&] {
      capturing = nullptr;
      generator().set_state(random_state);
      for (const auto& [storage, bytes] : std::exchange(before_, {}) | std::views::values) {
        bytes.copy(static_cast<char*>(storage.mutable_data()), storage.nbytes());
      }
    });
    work();
  }

  void add(const c10::OperatorHandle& op, Stack& stack) {
    for (const at::Tensor& tensor : tensors_in(stack)) {
      const c10::Storage& storage = tensor.storage();
      before_.try_emplace(storage.unsafeGetStorageImpl(), storage,
                          std::string(static_cast<const char*>(storage.data()), storage.nbytes()));
    }
    const Stack arguments = stack;
    run_kernel(op, stack);
    kernels_.push_back({.op = op, .arguments = arguments, .results = tensors_in(stack)});
  }

  void replay() override {
    log("replay");
    for (const Kernel& kernel : kernels_) {
      Stack stack = kernel.arguments;
      run_kernel(kernel.op, stack);
      for (std::size_t index = 0; const at::Tensor& result : tensors_in(stack)) {
        kernel.results.at(index++).copy_(result);
      }
    }
  }

 private:
  struct Kernel {
    c10::OperatorHandle op;
    Stack arguments;
    std::vector<at::Tensor> results;
  };

  std::vector<Kernel> kernels_;
  std::map<const c10::StorageImpl*, std::pair<c10::Storage, std::string>> before_;
};

}  // namespace

std::unique_ptr<cuda::Graph> make_graph() { return std::make_unique<SimulatedGraph>(); }

bool is_capturing() { return capturing != nullptr; }

void launch(const c10::OperatorHandle& op, Stack& stack) {
  is_capturing() ? capturing->add(op, stack) : run_kernel(op, stack);
}

}  // namespace trainer::simulated

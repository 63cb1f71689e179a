// This one library stands in for two runtime plugins: devices/cuda.so and backends/nccl.so.

#include <c10/util/env.h>

#include "plugins/runtime/cuda/rnn.h"
#include "sdk/host/backend.h"
#include "tests/simulated/device.h"

namespace trainer::simulated {
namespace {

class SimulatedDevice : public host::DevicePlugin {
 public:
  SimulatedDevice() {
    register_runtime();
    register_operators();
    register_stand_ins();
  }

  c10::DeviceType type() const override { return kType; }
  /// A launcher can show each rank another GPU as its first.
  std::string uuid(c10::DeviceIndex index) const override {
    return c10::str(c10::utils::get_env("SIMULATED_NAME").value_or(""), int{index});
  }
  void install(const host::DeviceOptions& /*options*/) override {
    rnn_kernels_.emplace(
        cuda::override_rnns(c10::DispatchKey::AutogradPrivateUse1, /*cudnn_has_bf16=*/true));
  }
  std::unique_ptr<host::StepGraph> make_step_graph(
      const host::StepGraph::Messages& messages) override {
    return cuda::make_step_graph(make_graph, messages);
  }

 private:
  std::optional<torch::Library> rnn_kernels_;
};

/// It only has a name: see run_collective.
class NamedBackend : public c10d::Backend {
 public:
  using Backend::Backend;
  // NOLINTNEXTLINE(readability-const-return-type): the base class declares it so
  const std::string getBackendName() const override { return "nccl"; }
};

class SimulatedNccl : public host::BackendPlugin {
 public:
  bool serves_cpu() const override { return false; }
  c10::intrusive_ptr<c10d::Backend> connect(const host::BackendOptions& options) override {
    return c10::make_intrusive<NamedBackend>(options.rank, options.world_size);
  }
};

}  // namespace
}  // namespace trainer::simulated

TRAINER_RUNTIME_PLUGIN(devices, trainer::simulated::SimulatedDevice)
TRAINER_RUNTIME_PLUGIN(backends, trainer::simulated::SimulatedNccl)

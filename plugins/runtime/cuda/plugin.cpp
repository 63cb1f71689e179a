// The only file of this plugin that needs CUDA. The tests run the others on a simulated device.

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>

#include "plugins/runtime/cuda/nvrtc.h"
#include "plugins/runtime/cuda/rnn.h"
#include "plugins/runtime/cuda/step_graph.h"
#include "sdk/host/operator_override.h"

namespace trainer::cuda {
namespace {

class CudaGraph : public Graph {
 public:
  void capture(const std::function<void()>& work) override {
    // So that the graph gets a cuBLAS workspace of its own, which nothing else can free.
    at::cuda::clearCublasWorkspaces();
    const auto keep_workspace = c10::make_scope_exit([] { at::cuda::clearCublasWorkspaces(); });
    // A graph has a memory pool of its own, and cannot take what the earlier steps left cached.
    c10::cuda::device_synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();

    // CUDA spoils a capture that waits for the device. This way LibTorch throws before it waits.
    c10::cuda::WarningState& waits = c10::cuda::warning_state();
    const auto before = waits.get_sync_debug_mode();
    // Loader threads go on pinning memory meanwhile, which the default mode would forbid.
    graph_.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    waits.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    waits.set_sync_debug_mode(before);
    try {
      const host::QuietOverrides no_warning_of_an_empty_graph;
      graph_.capture_end();
    } catch (const c10::Error& error) {
      throw SpoiledCapture(error.what_without_backtrace());
    }
    if (failure) {
      std::rethrow_exception(failure);
    }
  }

  void replay() override { graph_.replay(); }

 private:
  at::cuda::CUDAGraph graph_;
};

class CudaPlugin : public host::DevicePlugin {
 public:
  std::string uuid(c10::DeviceIndex index) const override {
    const auto& bytes = at::cuda::getDeviceProperties(index)->uuid.bytes;
    return {std::begin(bytes), std::end(bytes)};
  }

  void install(const host::DeviceOptions& options) override {
    if (Dl_info library{};
        ::dladdr(reinterpret_cast<void*>(&c10::cuda::device_synchronize), &library) != 0) {
      preload_nvrtc(std::filesystem::path(library.dli_fname).parent_path().parent_path());
    }
    if (options.deterministic) {
      // cuDNN's RNNs repeat their results only with this.
      ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
    }
    rnn_kernels_.emplace(override_rnns(c10::DispatchKey::AutogradCUDA,
                                       at::detail::getCUDAHooks().supportsBFloat16RNNWithCuDNN()));
    if (options.graphs) {
      // The default stream cannot be captured, and with all work on one other, none needs ordering.
      c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool(false, options.device.index()));
    }
  }

  std::unique_ptr<host::StepGraph> make_step_graph(
      const host::StepGraph::Messages& messages) override {
    return cuda::make_step_graph([] { return std::make_unique<CudaGraph>(); }, messages);
  }

 private:
  std::optional<torch::Library> rnn_kernels_;
};

}  // namespace
}  // namespace trainer::cuda

TRAINER_RUNTIME_PLUGIN(devices, trainer::cuda::CudaPlugin)

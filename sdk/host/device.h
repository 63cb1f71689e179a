#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sdk/host/runtime_plugin.h"

namespace trainer::host {

/// Runs the same work again and again. Once the work has proved to repeat, it is captured as a CUDA
/// graph, and from then on replayed with a single launch.
class StepGraph {
 public:
  /// Computes with `inputs`. A call that `captures` only describes the work, and the tensors that
  /// it makes get their values from each replay.
  using Work = std::function<void(const std::vector<at::Tensor>& inputs, bool captures)>;

  /// Where the graph reports that it was captured, or why there is none.
  struct Messages {
    std::function<void(const std::string&)> info;
    std::function<void(const std::string&)> warn;
  };

  virtual ~StepGraph() = default;

  /// Returns true if the results are in the tensors of the latest call of `work` that captured.
  /// `variant` describes all that the work depends on, apart from the shapes of the inputs.
  virtual bool run(const std::vector<at::Tensor>& inputs, const std::string& variant,
                   const Work& work) = 0;
  /// The work runs its forward passes through this, which checks that they are the same each time.
  virtual void trace(const std::function<void()>& code) = 0;
  /// Plugins may have changed what they do, so the next `run` checks that and does not replay.
  virtual void expect_change() = 0;
  /// Says why there will be no more replays.
  virtual void give_up(const std::string& reason) = 0;
};

struct DeviceOptions {
  c10::Device device;
  /// `meta.cuda_graphs`
  bool graphs = false;
  /// `meta.keep_reproducibility`
  bool deterministic = false;
};

/// What a run on GPUs needs beyond LibTorch's device-independent functions. The plugin named "cuda"
/// is loaded only if there is a GPU. This base class stands in for it in a build that lacks it.
class DevicePlugin {
 public:
  using Interface = DevicePlugin;
  static constexpr std::string_view kFolder = "devices";
  virtual ~DevicePlugin() = default;

  virtual c10::DeviceType type() const { return c10::kCUDA; }
  /// A name that no other GPU in the world has, whichever number a process knows this one by.
  virtual std::string uuid(c10::DeviceIndex /*index*/) const { return ""; }

  /// Runs once in each rank, after its device was made the current one.
  virtual void install(const DeviceOptions& /*options*/) {}
  /// Returns null if the device has no graphs.
  virtual std::unique_ptr<StepGraph> make_step_graph(const StepGraph::Messages& /*messages*/) {
    return nullptr;
  }
};

}  // namespace trainer::host

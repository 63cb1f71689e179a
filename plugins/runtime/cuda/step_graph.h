#pragma once

#include <stdexcept>

#include "sdk/host/device.h"

namespace trainer::cuda {

/// The device is left in a state that no further work can rely on.
class SpoiledCapture : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One CUDA graph.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Records the kernels that `work` launches, and runs none of them. Throws if `work` waits for
  /// the device.
  virtual void capture(const std::function<void()>& work) = 0;
  virtual void replay() = 0;
};

/// Decides when to capture, when to replay, and when to go without a graph.
std::unique_ptr<host::StepGraph> make_step_graph(std::function<std::unique_ptr<Graph>()> make_graph,
                                                 host::StepGraph::Messages messages);

}  // namespace trainer::cuda

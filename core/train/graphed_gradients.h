#pragma once

#include <span>

#include "core/data/loader.h"
#include "core/train/gradients.h"
#include "core/train/rank_context.h"

namespace trainer::core {

/// `meta.cuda_graphs` for one optimizer: computes its gradients through the device's StepGraph. The
/// optimizer's own step stays outside, since its learning rate changes.
class GraphedGradients {
 public:
  using Compute = std::function<Gradients(std::span<const MicroBatch>, const Closure&)>;

  /// Returns null, with a message if graphs were asked for, unless this run can use them.
  static std::unique_ptr<GraphedGradients> make(const RankContext& rank, const std::string& label,
                                                std::vector<at::Tensor> parameters);

  GraphedGradients(std::unique_ptr<host::StepGraph> graph, std::vector<at::Tensor> parameters)
      : graph_(std::move(graph)), parameters_(std::move(parameters)) {}

  /// Gives what `compute` would, and sets the parameters' gradients.
  Gradients run(std::span<const MicroBatch> micro_batches, const Closure& closure,
                const Compute& compute);
  host::StepGraph& graph() { return *graph_; }

 private:
  std::unique_ptr<host::StepGraph> graph_;
  std::vector<at::Tensor> parameters_;
  Gradients captured_;
};

}  // namespace trainer::core

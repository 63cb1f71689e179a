#pragma once

#include <trainer/batch.h>

#include <functional>
#include <memory>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "sdk/host/runtime_plugin.h"
#include "sdk/host/tensor_bytes.h"

namespace trainer::host {

/// Runs a forward pass, and changes how its operators work meanwhile.
using ForwardMode = std::function<void(const std::function<void()>& pass)>;

/// Overwrites a tensor with the sum of all ranks'.
using AllReduce = std::function<void(const at::Tensor&)>;
/// Runs a forward pass in which BatchNorm takes its statistics over all ranks, with each of this
/// rank's rows counted `row_weight` times. It must outlive the backward pass.
using SyncedForward = std::function<void(double row_weight, const std::function<void()>& pass)>;

/// The tensors of a run's models. `weights` has both of the others.
struct ModelTensors {
  NamedTensors weights;
  NamedTensors parameters;
  NamedTensors buffers;
};

/// One rank's share of an optimizer's work and state.
class OptimizerShard {
 public:
  struct Ranks {
    c10::intrusive_ptr<c10d::ProcessGroup> group;
    /// Every rank's bytes, in rank order.
    std::function<std::vector<std::string>(const std::string& own)> all_gather;
  };

  virtual ~OptimizerShard() = default;

  /// What the optimizer is to be made with. They share the real parameters' memory.
  virtual const NamedTensors& stand_ins() const = 0;
  /// Shares the parameters out, and returns the fraction of their elements in the largest share.
  virtual double partition(bool may_slice) = 0;

  /// Gives this rank's stand-ins their gradients, and calls the optimizer through `update`.
  virtual void step(const std::function<void()>& update) = 0;
  /// Sends the updated share to the other ranks. A collective.
  virtual void broadcast() = 0;

  /// The whole state on rank 0, and none on the others. A collective.
  virtual TensorMap gather(const TensorMap& own) const = 0;
  /// This rank's part of a whole state.
  virtual TensorMap own_part(const TensorMap& whole) const = 0;
};

/// The keys of `[trainer.train]` that must work on a model or an optimizer that knows nothing of
/// them.
class FineTuningPlugin {
 public:
  using Interface = FineTuningPlugin;
  static constexpr std::string_view kFolder = "training";
  virtual ~FineTuningPlugin() = default;

  /// Turns off the gradients of the parameters that match, and throws for a pattern that matches
  /// nothing. In the mode that it returns, if any, their norms work as in evaluation mode.
  virtual ForwardMode freeze(const ModelTensors& model,
                             const std::vector<std::string>& patterns) const = 0;
  virtual SyncedForward sync_batch_norm(const AllReduce& all_reduce) const = 0;
  /// The backward pass computes most activations again, so that they need not be kept.
  virtual ForwardMode recompute_activations(c10::Device device) const = 0;
  virtual std::unique_ptr<OptimizerShard> shard(const NamedTensors& parameters,
                                                OptimizerShard::Ranks ranks) const = 0;
};

}  // namespace trainer::host

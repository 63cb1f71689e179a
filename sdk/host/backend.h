#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "sdk/host/runtime_plugin.h"

namespace trainer::host {

/// The program watches for stuck ranks and can name them, and preparing data may take hours.
constexpr std::chrono::milliseconds kNoTimeout = std::chrono::days(20);

struct BackendOptions {
  int rank = 0;
  int world_size = 1;
  /// The store through which the ranks have met. A backend that `serves_cpu` gets none.
  c10::intrusive_ptr<c10d::Store> store = {};
  /// Whether all ranks reach each other through the loopback interface.
  bool share_loopback = false;
};

/// A way for ranks to communicate, as `-d NAME` chooses it. The core uses three collectives of the
/// backend: allreduce with a sum, broadcast and allgather.
class BackendPlugin {
 public:
  using Interface = BackendPlugin;
  static constexpr std::string_view kFolder = "backends";
  virtual ~BackendPlugin() = default;

  /// If true, the backend finds the other ranks by itself, and takes tensors on any device.
  /// If false, it takes those on GPUs, and the ranks also connect through Gloo for the rest.
  virtual bool serves_cpu() const = 0;
  virtual c10d::ProcessGroup::BackendType type() const {
    return c10d::ProcessGroup::BackendType::CUSTOM;
  }

  /// Runs in the process that is about to fork `ranks` ranks, and so must start no thread.
  virtual void before_fork(int /*ranks*/) {}
  /// Runs once in each rank.
  virtual c10::intrusive_ptr<c10d::Backend> connect(const BackendOptions& options) = 0;
  /// Runs in each rank after its last collective, unless the run has failed.
  virtual void disconnect() {}
};

}  // namespace trainer::host

#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "core/base/json.h"
#include "core/base/rank_monitor.h"
#include "sdk/host/backend.h"

namespace trainer::core {

/// The backend that needs no plugin.
constexpr std::string_view kGloo = "gloo";

struct GroupOptions {
  int rank = 0;
  int world_size = 1;
  /// kGloo, or the name of a backend plugin.
  std::string backend = std::string(kGloo);
  RankMonitor* monitor = &RankMonitor::none();
  /// This rank's GPU, if it has one.
  std::optional<c10::Device> gpu = {};
  /// Makes a process group even for one rank, which tries a backend on a machine with one GPU.
  bool connect_alone = false;
};

/// A store that all ranks have joined, like the one that PyTorch's init_process_group takes.
struct SharedStore {
  c10::intrusive_ptr<c10d::Store> store;
  /// The address at which the others reach this rank. Without one, that is the loopback address.
  std::optional<std::string> own_host = {};
  /// The ranks have found that the backend cannot serve them, and Gloo takes its place.
  bool only_gloo = false;
};

/// The ranks of a run, and the collectives between them. All ranks must make the same calls in the
/// same order. With one rank, every call returns at once.
class Group {
 public:
  Group() = default;
  /// Returns once all ranks have connected. It calls `join` only if the backend needs a store.
  Group(const GroupOptions& options, const std::function<SharedStore()>& join);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_main() const { return rank_ == 0; }
  /// It is null with one rank, unless that was told to `connect_alone`.
  const auto& process_group() const { return process_group_; }

  void barrier() const;
  /// Overwrites `tensors` with rank 0's.
  void broadcast(const std::vector<at::Tensor>& tensors) const;
  /// Overwrites `tensor` with the sum of all ranks'.
  void all_reduce(const at::Tensor& tensor) const;
  /// Every rank's bytes, in rank order.
  std::vector<std::string> all_gather_bytes(const std::string& own) const;
  /// Every rank's value, in rank order. NaN and infinities survive.
  std::vector<Json> all_gather(const Json& own) const;
  /// The last call of a run that went well.
  void disconnect() const;

  /// Tells the monitor that this rank waits for the others. An exception leaves that set, which
  /// marks it as the consequence of another rank's failure.
  void set_waiting(bool waiting) const {
    monitor_->set_phase(RankMonitor::Phase::kWaitingForRanks, waiting && size_ > 1);
  }
  /// Runs a collective of `process_group`, with the monitor told so.
  void wait_for(const std::function<void()>& collective) const;

 private:
  std::vector<at::Tensor> all_gather_tensor(const at::Tensor& own) const;

  int rank_ = 0;
  int size_ = 1;
  RankMonitor* monitor_ = &RankMonitor::none();
  host::BackendPlugin* plugin_ = nullptr;
  c10::intrusive_ptr<c10d::ProcessGroup> process_group_;
};

}  // namespace trainer::core

#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "core/base/json.h"
#include "core/dist/connect.h"

namespace trainer::core {

/// The ranks of a run. All of them must make the same calls in the same order. With one rank
/// there is no process group, and every call returns at once.
class Group {
 public:
  Group() = default;
  Group(const Membership& member, Rendezvous& rendezvous);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_main() const { return rank_ == 0; }
  /// Null with one rank.
  const c10::intrusive_ptr<c10d::ProcessGroup>& process_group() const { return group_; }

  void barrier() const;
  /// Overwrites `tensors` with rank 0's.
  void broadcast(const std::vector<at::Tensor>& tensors) const;
  /// Overwrites `tensor` with the sum of all ranks'.
  void sum(const at::Tensor& tensor) const;
  /// Every rank's bytes, in rank order.
  std::vector<std::string> exchange_bytes(const std::string& own) const;
  /// Every rank's value, in rank order. NaN and infinities survive.
  std::vector<Json> exchange(const Json& own) const;

 private:
  std::vector<at::Tensor> all_gather(const at::Tensor& own) const;

  int rank_ = 0;
  int size_ = 1;
  c10::intrusive_ptr<c10d::ProcessGroup> group_;
};

}  // namespace trainer::core

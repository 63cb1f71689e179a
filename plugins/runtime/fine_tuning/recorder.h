#pragma once

#include <unordered_map>

#include "plugins/runtime/fine_tuning/tape.h"

namespace trainer::fine_tuning {

/// Writes one forward pass onto a tape, and decides where its segments end.
class Recorder {
 public:
  /// If it `verifies`, what is recomputed is to be compared with the original.
  Recorder(c10::Device device, bool verifies) : device_(device), verifies_(verifies) {}

  bool verifies() const { return verifies_; }
  const std::shared_ptr<Segment>& segment() const { return segment_; }

  /// Calls the operator for these keys, and records that.
  void run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack);
  /// For a tensor that autograd saves.
  TensorRef want(const at::Tensor& tensor);

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Known {
    /// It does not hold the memory, but keeps another storage from getting the same address.
    WeakStorage storage;
    std::shared_ptr<Version> version;
  };
  using Tensors = std::vector<std::pair<std::size_t, at::Tensor>>;

  const Known& track(const c10::Storage& storage, int segment);
  std::shared_ptr<Version> read(const c10::Storage& storage);
  void read_inputs(Call& call, const Tensors& inputs);
  void forget(const c10::Storage& storage);
  void add_versions(Call& call, const Tensors& inputs, const Tensors& results);
  void save_generators(Call& call) const;
  void end_segment_if_worthwhile();

  c10::Device device_;
  bool verifies_;
  std::unordered_map<const c10::StorageImpl*, Known> known_;
  std::size_t kept_bytes_ = 0;
  // These are of the current segment.
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
  int number_ = 0;
  std::vector<Known> made_;
  std::size_t dropped_bytes_ = 0;
};

}  // namespace trainer::fine_tuning

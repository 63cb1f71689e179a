#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace trainer::cuda {

/// The operators that some code calls, with all that a CUDA graph would freeze about them: their
/// numbers, their tensors' shapes, and the memory of each tensor that the code did not make itself.
class OperatorTrace {
 public:
  /// `inputs` may be other tensors in each step.
  explicit OperatorTrace(const std::vector<at::Tensor>& inputs);

  /// Runs a step, and adds the operators of its backward passes, on whichever thread they run.
  void record(const std::function<void()>& step);
  /// Runs a forward pass within that step, and adds its operators.
  void record_forward(const std::function<void()>& pass);

  /// Why a graph could not repeat the code, as the end of a sentence, or nothing. Ask after the
  /// step has dropped its results.
  std::string obstacle() const;
  /// How the code differs from that of another step, likewise.
  std::string difference_from(const OperatorTrace& other) const;

 private:
  struct Call {
    std::string name;
    std::string arguments;
    bool operator==(const Call&) const = default;
  };
  struct Known {
    /// It keeps another storage from getting this one's address.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    std::size_t number;
    bool is_input;
  };

  void enter(const at::RecordFunction& function);
  void leave(const at::RecordFunction& function);
  void describe(const c10::IValue& value, Call& call);
  void add_known(const at::Tensor& tensor, bool is_input);

  std::vector<Call> calls_;
  std::map<const c10::StorageImpl*, Known> known_;
  /// A graph reads these where they are, so they must stay there.
  std::map<const c10::StorageImpl*, c10::Storage> outside_;
  std::vector<std::pair<at::Tensor, std::int64_t>> inputs_and_versions_;
  std::string obstacle_;
  bool in_forward_ = false;
};

}  // namespace trainer::cuda

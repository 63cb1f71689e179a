#pragma once

#include <memory>
#include <vector>

#include "core/dist/group.h"

namespace trainer::core {

/// The backward passes of one optimizer: into its parameters only, and summed across ranks.
class Backward {
 public:
  /// `parameters` has no tensor twice. `totals_size` is the length of what `finish` sums.
  Backward(std::vector<at::Tensor> parameters, const Group& group, std::int64_t totals_size,
           double bucket_cap_mb);
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;
  ~Backward();

  /// Forgets the last step's gradients.
  void begin();

  /// Adds the gradient of `weight` times `loss`, on this rank alone.
  void accumulate(const at::Tensor& loss, const at::Tensor& weight);

  /// Like `accumulate`, and sums the gradients across ranks while the pass is still running.
  /// `loss` is undefined on a rank without samples. The floats in `totals` travel with the last
  /// gradients, and their sums are returned. A parameter that no rank used is left without a
  /// gradient.
  at::Tensor finish(const at::Tensor& loss, const at::Tensor& weight, const at::Tensor& totals);

 private:
  class Reduction;

  void run(const at::Tensor& loss, const at::Tensor& weight, bool reduce);

  std::vector<at::Tensor> parameters_;
  std::unique_ptr<Reduction> reduction_;
};

}  // namespace trainer::core

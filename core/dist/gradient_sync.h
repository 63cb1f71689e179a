#pragma once

#include <trainer/loss.h>

#include <functional>
#include <vector>

namespace trainer::core {

/// Computes the gradients of one optimizer's parameters, and sums them over the ranks. This base
/// class is the form for a single rank, where there is nothing to sum.
///
/// A step calls `zero_grad`, then `forward` and `accumulate` for each micro-batch. For the last
/// one, `finish` takes the place of `accumulate`.
class GradientSync {
 public:
  /// `parameters` has no tensor twice.
  explicit GradientSync(std::vector<at::Tensor> parameters) : parameters_(std::move(parameters)) {}
  virtual ~GradientSync() = default;

  const std::vector<at::Tensor>& parameters() const { return parameters_; }
  void zero_grad();

  /// Runs a forward pass on a batch in which each row counts for `row_weight` of a sample.
  virtual LossValue forward(double /*row_weight*/, const std::function<LossValue()>& pass) {
    return pass();
  }

  /// Adds the gradient of `weight` times `loss`, on this rank alone. `loss` is undefined on a rank
  /// without samples.
  void accumulate(const at::Tensor& loss, const at::Tensor& weight);

  /// Does the same, and sums the gradients over the ranks. It also sums the floats in `totals`, and
  /// returns their sums. A parameter that no rank used is left without a gradient.
  virtual at::Tensor finish(const at::Tensor& loss, const at::Tensor& weight,
                            const at::Tensor& totals);

 protected:
  /// The backward pass into `inputs`. `second_root` may make another tensor to start from.
  void backward(const at::Tensor& loss, const at::Tensor& weight,
                const std::vector<at::Tensor>& inputs,
                const std::function<at::Tensor()>& second_root = {});

 private:
  std::vector<at::Tensor> parameters_;
};

}  // namespace trainer::core

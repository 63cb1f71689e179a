#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>
#include <vector>

namespace trainer::core {

/// One float of an update's bookkeeping, such as the loss's weight or the gradient's norm. If it is
/// `deferred`, it stays in a tensor, so that the host never waits for a GPU. Otherwise it is read
/// at once, since twenty tiny tensor operations would show in a small model's step on a CPU.
class DeferredScalar {
 public:
  DeferredScalar(double value = 0) : value_(static_cast<float>(value)) {}
  /// `tensor` has no dimension.
  DeferredScalar(const at::Tensor& tensor, bool deferred);
  /// Takes one float of a 1-D tensor.
  DeferredScalar(const at::Tensor& row, std::int64_t index, bool deferred);

  /// The Euclidean norm of all of their values together.
  static DeferredScalar norm_of(const std::vector<at::Tensor>& tensors, bool deferred);
  static at::Tensor row_of(std::initializer_list<DeferredScalar> numbers, at::Device device);
  at::Tensor tensor(at::Device device) const;

  DeferredScalar operator+(const DeferredScalar& other) const;
  DeferredScalar operator*(const DeferredScalar& other) const;
  DeferredScalar operator/(const DeferredScalar& other) const;
  /// A NaN stays a NaN.
  DeferredScalar at_least(float lowest) const;
  /// 1 for a NaN or an infinity, else 0.
  DeferredScalar is_not_finite() const;

 private:
  template <class Operation>
  DeferredScalar combine(const DeferredScalar& other, const Operation& operation) const;

  float value_ = 0;
  at::Tensor tensor_;
};

}  // namespace trainer::core

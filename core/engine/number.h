#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>
#include <vector>

namespace trainer::core {

/// One float of an update's bookkeeping. On a GPU it stays in a tensor, so that the host never
/// waits. On a CPU it is plain, since twenty tiny tensor operations show in a small model's step.
class Number {
 public:
  Number(double value = 0) : value_(static_cast<float>(value)) {}
  /// `tensor` has no dimension. With `plain`, it is read now.
  Number(const at::Tensor& tensor, bool plain);
  /// Likewise, one of a row of floats.
  Number(const at::Tensor& row, std::int64_t index, bool plain);

  /// The Euclidean norm of all of their values together.
  static Number norm_of(const std::vector<at::Tensor>& tensors, bool plain);
  static at::Tensor row_of(std::initializer_list<Number> numbers, at::Device device);
  at::Tensor tensor(at::Device device) const;

  Number operator+(const Number& other) const;
  Number operator*(const Number& other) const;
  Number operator/(const Number& other) const;
  /// A NaN stays one.
  Number at_least(float lowest) const;
  /// 1 for a NaN or an infinity, else 0.
  Number is_not_finite() const;

 private:
  template <class Operation>
  Number combine(const Number& other, const Operation& operation) const;

  float value_ = 0;
  at::Tensor tensor_;
};

}  // namespace trainer::core

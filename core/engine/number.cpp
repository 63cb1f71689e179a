#include "core/engine/number.h"

#include <ATen/ATen.h>

#include <cmath>

namespace trainer::core {

Number::Number(const at::Tensor& tensor, bool plain) {
  const at::Tensor single = tensor.scalar_type() == at::kFloat ? tensor : tensor.to(at::kFloat);
  if (plain) {
    value_ = *single.const_data_ptr<float>();
  } else {
    tensor_ = single.requires_grad() ? single.detach() : single;
  }
}

Number::Number(const at::Tensor& row, std::int64_t index, bool plain)
    : value_(plain ? row.accessor<float, 1>()[index] : 0),
      tensor_(plain ? at::Tensor() : row[index]) {}

Number Number::norm_of(const std::vector<at::Tensor>& tensors, bool plain) {
  const std::vector<at::Tensor> norms = at::_foreach_norm(tensors);
  if (!plain) {
    return {at::linalg_vector_norm(at::stack(norms)), plain};
  }
  double squares = 0;
  for (const at::Tensor& norm : norms) {
    squares += std::pow(Number(norm, plain).value_, 2.0);
  }
  return std::sqrt(squares);
}

at::Tensor Number::row_of(std::initializer_list<Number> numbers, at::Device device) {
  if (device.is_cpu() && std::ranges::none_of(numbers, [](const Number& number) {
        return number.tensor_.defined();
      })) {
    at::Tensor row = at::empty({std::ssize(numbers)}, at::kFloat);
    std::ranges::transform(numbers, row.data_ptr<float>(), &Number::value_);
    return row;
  }
  std::vector<at::Tensor> tensors;
  for (const Number& number : numbers) {
    tensors.push_back(number.tensor(device));
  }
  return at::stack(tensors);
}

at::Tensor Number::tensor(at::Device device) const {
  return tensor_.defined() ? tensor_
                           : at::scalar_tensor(value_, at::dtype(at::kFloat).device(device));
}

template <class Operation>
Number Number::combine(const Number& other, const Operation& operation) const {
  if (!tensor_.defined() && !other.tensor_.defined()) {
    return operation(value_, other.value_);
  }
  return {other.tensor_.defined() ? operation(tensor(other.tensor_.device()), other.tensor_)
                                  : operation(tensor_, other.value_),
          /*plain=*/false};
}

Number Number::operator+(const Number& other) const { return combine(other, std::plus()); }
Number Number::operator*(const Number& other) const { return combine(other, std::multiplies()); }
Number Number::operator/(const Number& other) const { return combine(other, std::divides()); }

Number Number::at_least(float lowest) const {
  return tensor_.defined() ? Number(tensor_.clamp_min(lowest), false)
                           : Number(std::max(value_, lowest));
}

Number Number::is_not_finite() const {
  // Times zero, only a NaN or an infinity is not zero.
  return tensor_.defined() ? Number(tensor_.mul(0).ne_(0), false)
                           : Number(static_cast<double>(!std::isfinite(value_)));
}

}  // namespace trainer::core

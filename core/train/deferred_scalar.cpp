#include "core/train/deferred_scalar.h"

#include <ATen/ATen.h>

#include <cmath>

namespace trainer::core {

DeferredScalar::DeferredScalar(const at::Tensor& tensor, bool deferred) {
  const at::Tensor single = tensor.scalar_type() == at::kFloat ? tensor : tensor.to(at::kFloat);
  if (deferred) {
    tensor_ = single.requires_grad() ? single.detach() : single;
  } else {
    value_ = *single.const_data_ptr<float>();
  }
}

DeferredScalar::DeferredScalar(const at::Tensor& row, std::int64_t index, bool deferred)
    : value_(deferred ? 0 : row.accessor<float, 1>()[index]),
      tensor_(deferred ? row[index] : at::Tensor()) {}

DeferredScalar DeferredScalar::norm_of(const std::vector<at::Tensor>& tensors, bool deferred) {
  const std::vector<at::Tensor> norms = at::_foreach_norm(tensors);
  if (deferred) {
    return {at::linalg_vector_norm(at::stack(norms)), deferred};
  }
  double squares = 0;
  for (const at::Tensor& norm : norms) {
    squares += std::pow(DeferredScalar(norm, deferred).value_, 2.0);
  }
  return std::sqrt(squares);
}

at::Tensor DeferredScalar::row_of(std::initializer_list<DeferredScalar> numbers,
                                  at::Device device) {
  if (device.is_cpu() && std::ranges::none_of(numbers, [](const DeferredScalar& number) {
        return number.tensor_.defined();
      })) {
    at::Tensor row = at::empty({std::ssize(numbers)}, at::kFloat);
    std::ranges::transform(numbers, row.data_ptr<float>(), &DeferredScalar::value_);
    return row;
  }
  std::vector<at::Tensor> tensors;
  for (const DeferredScalar& number : numbers) {
    tensors.push_back(number.tensor(device));
  }
  return at::stack(tensors);
}

at::Tensor DeferredScalar::tensor(at::Device device) const {
  return tensor_.defined() ? tensor_
                           : at::scalar_tensor(value_, at::dtype(at::kFloat).device(device));
}

template <class Operation>
DeferredScalar DeferredScalar::combine(const DeferredScalar& other,
                                       const Operation& operation) const {
  if (!tensor_.defined() && !other.tensor_.defined()) {
    return operation(value_, other.value_);
  }
  return {other.tensor_.defined() ? operation(tensor(other.tensor_.device()), other.tensor_)
                                  : operation(tensor_, other.value_),
          /*deferred=*/true};
}

DeferredScalar DeferredScalar::operator+(const DeferredScalar& other) const {
  return combine(other, std::plus());
}
DeferredScalar DeferredScalar::operator*(const DeferredScalar& other) const {
  return combine(other, std::multiplies());
}
DeferredScalar DeferredScalar::operator/(const DeferredScalar& other) const {
  return combine(other, std::divides());
}

DeferredScalar DeferredScalar::at_least(float lowest) const {
  return tensor_.defined() ? DeferredScalar(tensor_.clamp_min(lowest), /*deferred=*/true)
                           : DeferredScalar(std::max(value_, lowest));
}

DeferredScalar DeferredScalar::is_not_finite() const {
  // Times zero, only a NaN or an infinity is not zero.
  return tensor_.defined() ? DeferredScalar(tensor_.mul(0).ne_(0), /*deferred=*/true)
                           : DeferredScalar(static_cast<double>(!std::isfinite(value_)));
}

}  // namespace trainer::core

#include <ATen/ATen.h>
#include <trainer/state.h>

#include <stdexcept>

#include "sdk/host/hosts.h"

namespace trainer {

void State::set_tensor(const std::string& name, const at::Tensor& value) {
  if (!value.defined()) {
    throw std::invalid_argument("cannot save \"" + name + "\": the tensor is undefined");
  }
  data_->tensors[name] = value.detach();
}

void State::set_integer(const std::string& name, std::int64_t value) {
  set_tensor(name, at::scalar_tensor(value, at::kLong));
}

void State::set_real(const std::string& name, double value) {
  set_tensor(name, at::scalar_tensor(value, at::kDouble));
}

bool State::contains(const std::string& name) const { return data_->tensors.contains(name); }

at::Tensor State::tensor(const std::string& name) const {
  if (!contains(name)) {
    throw std::out_of_range("the saved state has no \"" + name + "\"");
  }
  return data_->tensors.at(name);
}

std::int64_t State::integer(const std::string& name) const {
  return tensor(name).item<std::int64_t>();
}

double State::real(const std::string& name) const { return tensor(name).item<double>(); }

}  // namespace trainer

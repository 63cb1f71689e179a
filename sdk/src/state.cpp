#include <ATen/ATen.h>
#include <trainer/state.h>

#include <algorithm>
#include <stdexcept>

#include "sdk/host/hosts.h"

namespace trainer {

void State::set_tensor(std::string_view name, const at::Tensor& value) {
  if (!value.defined()) {
    throw std::invalid_argument(c10::str("cannot save \"", name, "\": the tensor is undefined"));
  }
  data_->tensors[std::string(name)] = value.detach();
}

void State::set_integer(std::string_view name, std::int64_t value) {
  set_tensor(name, at::scalar_tensor(value, at::kLong));
}

void State::set_real(std::string_view name, double value) {
  set_tensor(name, at::scalar_tensor(value, at::kDouble));
}

void State::set_text(std::string_view name, std::string_view value) {
  const at::Tensor bytes = at::empty({std::ssize(value)}, at::kByte);
  std::ranges::copy(value, static_cast<char*>(bytes.data_ptr()));
  set_tensor(name, bytes);
}

std::vector<std::string> State::names() const {
  std::vector<std::string> names;
  names.reserve(data_->tensors.size());
  for (const auto& entry : data_->tensors) {
    names.push_back(entry.first);
  }
  return names;
}

bool State::contains(std::string_view name) const {
  return data_->tensors.contains(std::string(name));
}

at::Tensor State::tensor(std::string_view name) const {
  if (!contains(name)) {
    throw std::out_of_range(c10::str("the saved state has no \"", name, "\""));
  }
  return data_->tensors.at(std::string(name));
}

std::int64_t State::integer(std::string_view name) const {
  return tensor(name).item<std::int64_t>();
}

double State::real(std::string_view name) const { return tensor(name).item<double>(); }

std::string State::text(std::string_view name) const {
  const at::Tensor bytes = tensor(name).contiguous();
  const auto* first = bytes.const_data_ptr<std::uint8_t>();
  return {first, first + bytes.numel()};
}

}  // namespace trainer

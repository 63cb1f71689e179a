#pragma once

#include <trainer/session.h>

#include "tests/support/end_to_end.h"

namespace trainer::test {

/// The numbers from -1 to 1 that the reference cases make a tensor's weights from.
inline at::Tensor formula_noise(const std::string& name, at::IntArrayRef shape) {
  std::uint32_t hash = 2166136261;
  for (const char letter : name) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
  }
  const at::Tensor values = at::empty(shape, at::kDouble);
  for (double& value :
       std::span(values.data_ptr<double>(), static_cast<std::size_t>(values.numel()))) {
    std::uint32_t bits = std::exchange(hash, hash + 0x9E3779B9);
    bits = (bits ^ (bits >> 16U)) * 0x85EBCA6B;
    bits = (bits ^ (bits >> 13U)) * 0xC2B2AE35;
    value = (((bits ^ (bits >> 16U)) >> 8U) / 0x1p23) - 1;
  }
  return values;
}

/// The first parameters and buffers of the model that a config's `[model]` names.
inline TensorMap first_weights(const std::string& model) {
  Session session(SessionOptions::from_text(
      "meta.device = 'cpu'\nloss_function.name = 'mse_loss'\ntrainer.train.max_steps = 1\n"
      "model = " +
      model));
  TensorMap tensors;
  for (const auto& part : {session.model().named_parameters(), session.model().named_buffers()}) {
    for (const auto& entry : part) {
      tensors[entry.key()] = entry.value().detach().clone();
    }
  }
  return tensors;
}

}  // namespace trainer::test

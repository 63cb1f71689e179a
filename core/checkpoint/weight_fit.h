#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/checkpoint/tensor_copies.h"

namespace trainer::core {

bool have_same_values(const at::Tensor& first, const at::Tensor& second);

/// Checks the tensors of one file against those of a model, before they are copied into it.
class WeightFit {
 public:
  /// Why copying `value` into `target` would fail or lose something, if it would.
  std::optional<std::string> misfit(const std::string& name, const at::Tensor& target,
                                    const at::Tensor& value);

 private:
  /// The first name and value for each target, which may be tied to a later one.
  std::map<const void*, std::pair<std::string, at::Tensor>> first_;
};

}  // namespace trainer::core

#include "tools/trainer/check/differing_names.h"

namespace trainer::cli {

std::vector<std::string> differing_names(const TensorMap& first, const TensorMap& second) {
  const auto same = [](const at::Tensor& one, const at::Tensor& other) {
    return one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
           bytes_of(cpu_copy(one)) == bytes_of(cpu_copy(other));
  };
  TensorMap both = first;
  both.insert(second.begin(), second.end());
  std::vector<std::string> names;
  for (const auto& [name, tensor] : both) {
    if (!first.contains(name) || !second.contains(name) || !same(tensor, second.at(name))) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace trainer::cli

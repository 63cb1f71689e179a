#include "core/checkpoint/weight_fit.h"

namespace trainer::core {

bool have_same_values(const at::Tensor& first, const at::Tensor& second) {
  return first.sizes() == second.sizes() && first.dtype() == second.dtype() &&
         bytes_of(first.contiguous()) == bytes_of(second.contiguous());
}

std::optional<std::string> WeightFit::misfit(const std::string& name, const at::Tensor& target,
                                             const at::Tensor& value) {
  if (target.sizes() != value.sizes()) {
    return c10::str(name, " is ", value.sizes(), " in the file and ", target.sizes(),
                    " in the model");
  }
  if ((value.is_complex() && !target.is_complex()) ||
      (target.requires_grad() && c10::isIntegralType(value.scalar_type(), true))) {
    return c10::str(name, " is of the type ", value.scalar_type(), " in the file and ",
                    target.scalar_type(), " in the model");
  }
  const auto [earlier, is_new] = first_.try_emplace(target.unsafeGetTensorImpl(), name, value);
  if (!is_new && !have_same_values(earlier->second.second, value)) {
    return c10::str(name, " is tied to ", earlier->second.first,
                    " in the model, and differs from it in the file");
  }
  return std::nullopt;
}

}  // namespace trainer::core

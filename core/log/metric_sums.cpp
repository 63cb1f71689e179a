#include "core/log/metric_sums.h"

#include "core/checkpoint/safetensors.h"

namespace trainer::core {

void MetricSums::add_tensor(std::string_view name, const at::Tensor& tensor, bool gathers) {
  const std::string key(name);
  if (!tensor.defined() || (gathers && tensor.dim() == 0)) {
    throw std::invalid_argument(fmt::format("the tensor \"{}\" {}", name,
                                            tensor.defined() ? "has no rows" : "is undefined"));
  }
  if (gathers ? totals_.contains(key) : rows_.contains(key)) {
    throw std::invalid_argument(fmt::format("the tensor \"{}\" is both summed and gathered", name));
  }
  const auto require_shape = [&](c10::IntArrayRef earlier, c10::IntArrayRef now) {
    if (earlier != now) {
      throw std::invalid_argument(fmt::format("the tensor \"{}\" had {} {}, and now has {}", name,
                                              gathers ? "rows of the shape" : "the shape", earlier,
                                              now));
    }
  };
  if (gathers) {
    std::vector<at::Tensor>& rows = rows_[key];
    rows.push_back(tensor.detach().to(at::kCPU, tensor.scalar_type(), false, /*copy=*/true));
    require_shape(rows.front().sizes().slice(1), tensor.sizes().slice(1));
    return;
  }
  const at::Tensor exact = tensor.detach().to(tensor.is_floating_point() ? at::kDouble : at::kLong);
  at::Tensor& total = totals_.try_emplace(key, at::zeros_like(exact)).first->second;
  require_shape(total.sizes(), tensor.sizes());
  total = total + exact;
}

Batch MetricSums::merged_tensors(const Group& group) const {
  // The first letter of a name says how the tensor is merged.
  TensorMap own;
  for (const auto& [name, total] : totals_) {
    own["+" + name] = total;
  }
  for (const auto& [name, rows] : rows_) {
    own["&" + name] = at::cat(rows);
  }
  std::string bytes;
  write_safetensors(std::exchange(own, {}), [&](std::string_view piece) { bytes += piece; });
  MetricSums all;
  for (const std::string& theirs : group.all_gather_bytes(bytes)) {
    for (const auto& [name, tensor] : parse_safetensors(theirs)) {
      all.add_tensor(name.substr(1), tensor, name.front() == '&');
    }
  }
  Batch merged;
  for (const auto& [name, total] : all.totals_) {
    merged.set(name, total);
  }
  for (const auto& [name, rows] : all.rows_) {
    merged.set(name, at::cat(rows));
  }
  return merged;
}

}  // namespace trainer::core

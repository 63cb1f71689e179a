#pragma once

#include "core/checkpoint/tensor_copies.h"
#include "core/log/running_sums.h"

namespace trainer::core {

/// A metric's running sums, and the tensors that it sums or gathers.
class MetricSums : public RunningSums {
 public:
  void add_tensor(std::string_view name, const at::Tensor& tensor, bool gathers) override;
  bool has_tensors() const { return !totals_.empty() || !rows_.empty(); }

  /// Those of all ranks, which need not have the same names. A collective.
  Batch merged_tensors(const Group& group) const;

 private:
  TensorMap totals_;
  std::map<std::string, std::vector<at::Tensor>> rows_;
};

}  // namespace trainer::core

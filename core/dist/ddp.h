#pragma once

#include <memory>

#include "core/dist/gradient_sync.h"
#include "core/dist/group.h"

namespace c10d {
class Reducer;
}

namespace trainer::core {

/// Sums gradients as PyTorch's DistributedDataParallel does: in buckets, while the backward pass is
/// still running.
///
/// The last bucket ends with a dummy parameter. Its gradient holds the totals and, for each real
/// parameter, whether this rank used it. Neither then needs a collective of its own.
class DdpSync : public GradientSync {
 public:
  /// `totals_size` is the length of the totals that `finish` takes.
  DdpSync(std::vector<at::Tensor> parameters, const Group& group, std::int64_t totals_size,
          double bucket_cap_mb);
  DdpSync(const DdpSync&) = delete;
  DdpSync& operator=(const DdpSync&) = delete;

  at::Tensor finish(const at::Tensor& loss, const at::Tensor& weight,
                    const at::Tensor& totals) override;

 private:
  void fill_dummy_gradient(const at::Tensor& bucket);

  const Group* group_;
  std::int64_t totals_size_;
  at::Tensor dummy_;
  /// The parameters, and then the dummy.
  std::vector<at::Tensor> inputs_;
  // A shared_ptr destroys the derived class, although Reducer's destructor is not virtual.
  std::shared_ptr<c10d::Reducer> reducer_;
  at::Tensor totals_;
  bool used_all_parameters_ = true;
};

}  // namespace trainer::core

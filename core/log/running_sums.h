#pragma once

#include <map>
#include <string>

#include "core/checkpoint/manifest.h"
#include "core/dist/group.h"
#include "sdk/host/hosts.h"

namespace trainer::core {

/// Named totals and counts, in double precision. Adding never waits for a device.
class RunningSums : public detail::SumsHost {
 public:
  void add(std::string_view name, const at::Tensor& total, const at::Tensor& count) override;
  void add(const std::string& name, double total, double count);
  void add(const Totals& totals);
  void clear();

  /// This rank's sums.
  Totals local() const;
  /// The sums of all ranks, which need not have the same names. A collective.
  Totals merged(const Group& group) const;

 private:
  Totals on_host_;
  std::map<std::string, std::pair<at::Tensor, at::Tensor>> on_device_;
};

/// Throws if a plugin's number would be mixed up with one that the host writes to metrics.jsonl.
void refuse_host_name(std::string_view name);

/// total / count for each sum that counted anything.
Scores means_of(const Totals& totals);

/// The loss as one number with a defined weight. Throws if it is not.
LossValue normalized(LossValue loss, std::int64_t samples);

/// Adds the loss's terms as "`prefix`/NAME".
void add_terms(RunningSums& sums, const std::string& prefix, const LossValue& loss);

}  // namespace trainer::core
